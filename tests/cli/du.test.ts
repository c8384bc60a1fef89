import { expect, test } from 'vitest';
import { table } from '../../cli/remote/output.ts';
import { assemble } from '../../node/functions.ts';
import { useNodes } from '../support/in-process.ts';
import { Sample } from '../support/sample.ts';
import { run, runJson, textFile } from './support.ts';

const [a] = useNodes('a', 'b');
const lines = (...rows) => `${rows.join('\n')}\n`;

test('du prints a table by producer or by folder, or JSON', async () => {
  await a.tick();
  await a.store([textFile('in/f', 'x'.repeat(2048)), textFile('in/\u001b/f', 'abc', { producer: 'p2' })]);
  expect(await run(a, ['du'])).toEqual({
    code: 0,
    err: '',
    out: lines(' SIZE  FILES  PRODUCER', '2 KiB      1  p1', '  3 B      1  p2', '2 KiB      2  (total)'),
  });
  const open = (filename) => new Sample({ filename, sizes: [4, 4] });
  await a.ingest([open('in/g').closing(1), open('in/new/g').part(1)]);
  expect((await run(a, ['du', 'in/'])).out).toBe(
    lines(
      ' SIZE  FILES  UNFINISHED        FOLDER',
      '2 KiB      1  1 (8 B)           in/* (in no subfolder)',
      '  3 B      1  -                 in/\\u001b/',
      '  0 B      0  1 (size unknown)  in/new/',
      '2 KiB      2  2 (at least 8 B)  (total)',
    ),
  );
  const { next, ...usage } = await a.json('/usage?producer=p2');
  expect(usage.rows).toMatchObject([{ name: 'in/' }]);
  expect(await runJson(a, ['du', '--producer', 'p2'])).toEqual({ code: 0, err: '', json: usage });
});

test('du warns that a node is behind', async () => {
  expect(await runJson(a, ['du'])).toMatchObject({
    code: 0,
    err: expect.stringContaining('node a is behind'),
    json: { rows: [], behind: { cause: 'new' } },
  });
});

test('du says why a node lacks the route', async () => {
  a.app = assemble(a.context, ['status']);
  expect(await run(a, ['du'])).toEqual({ code: 3, out: '', err: expect.stringMatching(/older release.*--functions/) });
});

test('a table can have more rows than a call can have arguments', () => {
  expect(table([...Array(200_000).fill(['1', 'a']), ['100', 'b']], [0])[0]).toBe('  1  a');
});
