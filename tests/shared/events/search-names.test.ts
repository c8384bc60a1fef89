import { expect, test } from 'vitest';
import { run, textFile } from '../../cli/support.ts';
import { refusal, useNodes } from '../../support/in-process.ts';
import { reservePort } from '../../support/ports.ts';

const [a] = useNodes('a');

test('without an index, a search looks at names, and says so', async () => {
  const files = [textFile('Report (1).txt'), textFile('a/report (1).pdf'), textFile('other', 'report (1)')];
  await a.store(files);
  const first = await a.json('/search?q=report+(1)&limit=1');
  const second = await a.json(`/search?q=report+(1)&cursor=${first.next}`);
  expect([first.mode, second.next]).toEqual(['names', null]);
  expect([...first.files, ...second.files].map(({ id }) => id).sort()).toEqual([files[0].id, files[1].id].sort());
  expect(await run(a, ['search', '.pdf'])).toEqual({
    code: 0,
    out: `${files[1].id}  p1  a/report (1).pdf\n`,
    err: 'dropmesh: this node has no search index, so only names are searched\n',
  });
  expect(await refusal(a.request('/search?q='))).toEqual([400, 'bad_request']);
});

test('an index that is away is an error, and not an empty result', async () => {
  await a.configure({ events: { indexUrl: `http://127.0.0.1:${await reservePort()}` } });
  expect(await refusal(a.request('/search?q=x'))).toEqual([503, 'search_unavailable']);
  expect(await a.json('/events')).toEqual({ channels: [], setAside: null });
});
