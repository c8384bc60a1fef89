import { runInThisContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DropmeshError } from '../../../shared/base/errors.ts';

// The caps. That of the heap is in vitest.config.ts, and ends the process; this one has the buffers too.
const maxRssKiB = 600 * 1024;
const hangMs = 10_000;

const scale = Number(process.env.FUZZ_SCALE || 1);

// Only a script with a timeout can be stopped in the middle of a loop or a regular expression.
function withinTime(work) {
  globalThis.fuzzed = work;
  return runInThisContext('fuzzed()', { timeout: hangMs });
}

/** Resolves with undefined for a refusal that names its cause. Any other failure is a crash. */
export async function unlessRefused(parse) {
  try {
    return await withinTime(parse);
  } catch (error) {
    if (!(error instanceof DropmeshError) || error.code === 'internal' || !error.message) throw error;
  }
}

/** `check` says whether the input was taken. Some must be and some not, or the inputs never reach the parser's depths. */
export function fuzz(name, inputs, check, runs = 1000) {
  test(name, async () => {
    const outcomes = new Set();
    const property = fc.asyncProperty(inputs, async (input) => void outcomes.add(Boolean(await check(input))));
    await fc.assert(property, { numRuns: runs * scale, timeout: 2 * hangMs });
    expect(outcomes).toEqual(new Set([true, false]));
    expect(process.resourceUsage().maxRSS).toBeLessThan(maxRssKiB);
  });
}

const place = fc.noBias(fc.nat());
const someBytes = fc.oneof(
  fc.uint8Array({ maxLength: 4 }),
  fc.constantFrom(...'\n\r\0",:;{}[]\\/%&=-9 ', '\xff\xff\xff\xff', 'null').map((text) => Buffer.from(text, 'latin1')),
);

/** A function that makes up to three changes to some bytes: it overwrites, inserts, removes, repeats or cuts. */
export const byteChanges = fc.array(fc.tuple(fc.nat(4), place, place, someBytes), { maxLength: 3 }).map((changes) => {
  const change = (bytes, [kind, first, second, other]) => {
    const [at, to] = [first, second].map((number) => number % (bytes.length + 1));
    const [before, after] = [bytes.subarray(0, at), bytes.subarray(at)];
    const ways = [
      [before, other, after.subarray(other.length)],
      [before, other, after],
      [before, after.subarray(1 + (to % 80))],
      [before, bytes.subarray(to)],
      [before],
    ];
    return Buffer.concat(ways[kind]);
  };
  return described((bytes) => changes.reduce(change, bytes), changes);
});

const oddJson = fc.oneof(
  fc.json({ maxDepth: 1 }),
  fc.constantFrom(
    ...['0', '-1', '1.5', '1e999', '-0', '4294967296', '9007199254740991', '9007199254740993', '8640000000000001'],
    ...['""', '"\\u0000"', '"\\ud800"', '"../.."', '"1"', '"__proto__"', '{"toString":1,"toJSON":1}', 'null', '[]'],
    ...['deep', 'long'],
  ),
);
const bulky = { deep: '['.repeat(9000) + ']'.repeat(9000), long: JSON.stringify('9'.repeat(100_000)) };

/** A function that gives a value as JSON, with up to two of its parts replaced. */
export const jsonChanges = fc.array(fc.tuple(place, oddJson), { maxLength: 2 }).map((changes) =>
  described((value) => {
    let [count, seen] = [0, 0];
    JSON.stringify(value, (_, part) => ++count && part);
    const marked = JSON.stringify(value, (_, part) => {
      const position = seen++;
      const chosen = changes.findIndex(([at]) => at % count === position);
      return chosen < 0 ? part : `<${chosen}>`;
    });
    return marked.replace(/"<(\d)>"/g, (_, i) => bulky[changes[i][1]] ?? changes[i][1]);
  }, changes),
);

/** So that a failure shows the changes, and not the function's source. */
function described(change, changes) {
  return Object.assign(change, { [fc.toStringMethod]: () => fc.stringify(changes) });
}
