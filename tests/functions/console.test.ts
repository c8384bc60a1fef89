import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { refusal, useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { Sample } from '../support/sample.ts';

const [a] = useNodes('a');

describe('/', () => {
  test('is one page, whose policy admits its own script and style and nothing from elsewhere', async () => {
    const response = await a.request('/');
    const html = await response.text();
    const hashOf = (tag) => {
      const [, text] = new RegExp(`<${tag}>(.+?)</${tag}>`, 's').exec(html);
      return `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
    };
    expect(response.headers.get('content-type')).toMatch(/^text\/html/);
    expect(response.headers.get('content-security-policy').split('; ')).toEqual(
      expect.arrayContaining([
        "default-src 'none'",
        `script-src ${hashOf('script')}`,
        `style-src ${hashOf('style')}`,
        "connect-src 'self'",
        "frame-ancestors 'none'",
      ]),
    );
  });

  test('needs a token, except in a browser, which has to be able to sign in', async () => {
    await a.configure({ access: { token: 'full-secret' } });
    const response = await a.request('/');
    expect([response.status, response.headers.get('www-authenticate')]).toEqual([401, expect.stringMatching(/^Basic/)]);
    expect((await a.request('/', { headers: { accept: 'text/html' } })).status).toBe(200);
  });
});

describe('what the console reads', () => {
  test('/progress counts fragments in any order, before and after a tick has noted some', async () => {
    const [partial, whole, damaged, deleted, unknown] = Sample.many(5, { sizes: [9, 9, 9, 9, 9] });
    await a.ingest([partial.part(1, 2, 4)]);
    await a.store([whole, damaged, deleted]);
    await a.delete(deleted.id);
    await flipStoredBit(a.db, damaged.id);
    await a.request(`/files/${damaged.id}/content`);
    const progress = () => a.json(`/progress?ids=${[partial, whole, damaged, deleted, unknown].map(({ id }) => id)}`);
    const expected = { [partial.id]: 3, [whole.id]: 5, [damaged.id]: 4, [deleted.id]: 0 };
    expect(await progress()).toEqual(expected);
    await a.db.collection('files').updateOne({ _id: partial.id }, { $set: { present: 2 } });
    expect(await progress()).toEqual(expected);
  });

  test('/stats splits by producer or consumer, and lumps together all but the busiest', async () => {
    const sent = { $count: 3, p2: 2, p3: 1, p4: 1 };
    await a.store(Object.entries(sent).map(([producer, n]) => new Sample({ producer, sizes: Array(n).fill(9) })));
    await a.postBatch([new Sample({ producer: 'p2' }).whole()], '/sync-receive?from=b');
    const totals = async (query) => {
      const sums = {};
      for (const { name, count } of await a.json(`/stats?${query}`)) sums[name] = (sums[name] ?? 0) + count;
      return sums;
    };
    expect(await totals('by=producer')).toEqual({ $count: 3, p2: 3, p3: 1, p4: 1 });
    expect(await totals('by=producer&top=2')).toEqual({ $count: 3, p2: 3, null: 2 });
    expect(await totals('by=consumer&producer=p2')).toEqual({ a: 2, b: 1 });
  });

  test('/status says when the node refuses fragments for lack of room', async () => {
    expect((await a.status()).full).toBe(false);
    await a.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER });
    expect((await a.status()).full).toBe(true);
  });

  test('bad parameters are refused', async () => {
    const tooMany = Array(101).fill(new Sample().id);
    for (const path of ['/progress?ids=.*', `/progress?ids=${tooMany}`, '/stats?by=_id', '/stats?by=producer&top=0']) {
      expect(await refusal(a.request(path))).toEqual([400, 'bad_request']);
    }
  });
});
