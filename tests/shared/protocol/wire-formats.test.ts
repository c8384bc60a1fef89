import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeBatch, encodeBatch } from '../../../shared/protocol/batch.ts';
import { unpack, verifyPart } from '../../../shared/protocol/fragment.ts';
import {
  decodeHexEnvelope,
  decodeJsonFragment,
  encodeHexEnvelope,
  encodeJsonFragment,
} from '../../../shared/protocol/json-fragment.ts';
import { fromMsgpack, toMsgpack } from '../../../shared/protocol/msgpack.ts';
import { indexesIn, rangesOf } from '../../../shared/protocol/ranges.ts';
import { Sample } from '../../support/sample.ts';

const runs = { seed: 1, numRuns: 100 };
const name = fc.string({ unit: 'binary', minLength: 1, maxLength: 20 }).filter((text) => !text.includes('\0'));
const small = fc.uint8Array({ maxLength: 60 }).map((bytes) => Buffer.from(bytes));
const compressible = small.map((bytes) => Buffer.alloc(17_000, bytes.toString('hex') || ' '));
const piece = fc.oneof({ arbitrary: small, weight: 5 }, { arbitrary: compressible, weight: 1 });
const samples = (bare) =>
  fc
    .record({
      producer: name,
      filename: name,
      timestamp: fc.integer({ min: 0, max: 253_402_300_799_999 }),
      pieces: fc.array(piece, { minLength: 1, maxLength: 3 }),
      bare,
    })
    .map((options) => new Sample(options));
const batches = fc.array(samples(fc.boolean()), { minLength: 1, maxLength: 3 });
const bodyOf = (files) => Buffer.concat(encodeBatch(files.map((file) => file.whole())));

function expectParts(parts, files) {
  expect(parts).toMatchObject(files.map(({ id, head }) => ({ id, head })));
  expect(parts.map(({ manifest }) => manifest)).toEqual(files.map(({ manifest }) => manifest));
  const hexOf = (bytes) => bytes.toString('hex');
  expect(parts.map((part) => part.fragments.map(unpack).map(hexOf))).toEqual(
    files.map((file) => file.pieces.map(hexOf)),
  );
}

function statusOf(body) {
  try {
    decodeBatch(body);
    return 200;
  } catch (error) {
    return error.status;
  }
}

test.each([
  ['a JSON fragment', (...args) => decodeJsonFragment(encodeJsonFragment(...args))],
  [
    'a hex envelope',
    (...args) => {
      const { body, checksum } = encodeHexEnvelope(...args);
      return decodeHexEnvelope(body, checksum);
    },
  ],
])('%s round-trips', (_name, travel) => {
  const property = fc.property(samples(fc.constant(true)), (file) => {
    const parts = file.pieces.map((plain, i) => travel(file.head, i + 1, plain));
    const fragments = parts.flatMap((part) => part.fragments);
    expect(fragments.map(({ index }) => index)).toEqual(file.pieces.map((_, i) => i + 1));
    expectParts([{ ...parts[0], fragments }], [file]);
  });
  fc.assert(property, runs);
});

test('a batch round-trips', () => {
  const property = fc.property(batches, (files) => {
    const parts = decodeBatch(bodyOf(files));
    parts.forEach(verifyPart);
    expectParts(parts, files);
  });
  fc.assert(property, runs);
});

test('any truncation and any changed byte of a batch is refused with a 4xx', () => {
  const property = fc.property(batches, fc.integer({ min: 1, max: 255 }), (files, mask) => {
    const body = bodyOf(files);
    const statuses = new Set();
    for (let at = 0; at < body.length; at++) {
      const changed = Buffer.from(body);
      changed[at] ^= mask;
      statuses.add(statusOf(changed)).add(statusOf(body.subarray(0, at)));
    }
    expect([400, 413]).toEqual(expect.arrayContaining([...statuses]));
  });
  fc.assert(property, { ...runs, numRuns: 8 });
});

test('MessagePack round-trips, past the check of its declared lengths', () => {
  const value = fc.array(
    fc.oneof(fc.string({ size: 'large' }), fc.maxSafeInteger(), fc.boolean(), small, fc.record({ name })),
  );
  fc.assert(
    fc.property(value, (sent) => void expect(fromMsgpack(toMsgpack(sent))).toEqual(sent)),
    runs,
  );
});

test('ranges hold exactly their indexes', () => {
  const property = fc.property(fc.uniqueArray(fc.integer({ min: 1, max: 20 })), (indexes) => {
    expect([...indexesIn(rangesOf(indexes))]).toEqual(indexes.toSorted((x, y) => x - y));
  });
  fc.assert(property, runs);
});
