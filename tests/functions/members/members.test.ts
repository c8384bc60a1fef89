import { beforeEach, expect, test } from 'vitest';
import { join } from '../../../node/join.ts';
import { membersService } from '../../../shared/protocol/members-service.ts';
import { run, runJson } from '../../cli/support.ts';
import { refusal, tickUntil, useNodes } from '../../support/in-process.ts';
import { reservePort } from '../../support/ports.ts';
import { Sample } from '../../support/sample.ts';
import { clientOf, failure } from '../services/support.ts';

const [a, b, c, d] = useNodes('a', 'b', 'c', 'd');
const founders = [a, b, c];
const peersOf = async (node) =>
  (await node.status()).peers
    .map(({ name }) => name)
    .sort()
    .join('');
const joinAt = (seed, url = d.url) => join(d.context, seed.url, [url]);
const retire = (name, force, at = a) => clientOf(at).service(membersService).retire({ name, force });

beforeEach(async () => {
  for (const node of founders) await node.configure({ peers: founders });
  await d.configure({ peers: [d], joining: true });
});

test('every node learns of a new member and keeps it, and their ticks fill it', async () => {
  const files = Sample.many(3);
  await a.store(files);
  await joinAt(b);
  for (const node of founders) await node.configure({ peers: founders, minFreeBytes: 1 });
  expect(await Promise.all([a, b, c, d].map(peersOf))).toEqual(['bcd', 'acd', 'abd', 'abc']);
  await tickUntil(founders, async () => expect(await d.files()).toHaveLength(3));
  expect(await d.contentAlone(files[0].id)).toEqual(files[0].bytes);
  expect((await d.status()).majority).toBe(3);
});

test('a node that was down hears of it later, and a wiped new member hears of the mesh again', async () => {
  c.down = true;
  await joinAt(a);
  c.down = false;
  expect(await peersOf(c)).toBe('ab');
  await c.tick();
  expect(await peersOf(c)).toBe('abd');
  await d.empty();
  await c.tick();
  expect(await peersOf(d)).toBe('abc');
});

test('until it has joined, a node does not take its own copy for a majority', async () => {
  expect(await refusal(d.postBatch([new Sample().whole()]))).toEqual([503, 'busy']);
  expect((await d.status()).warnings).toEqual(['node d has not joined its mesh yet']);
});

test('a node that has not been told its own URL can be joined', async () => {
  await a.configure({ peers: [] });
  await joinAt(a);
  expect((await d.status()).peers).toMatchObject([{ name: 'a', url: a.url }]);
});

test('joining needs the full token', async () => {
  await a.configure({ peers: founders, access: { token: 'full', readTokens: ['read'] } });
  await d.configure({ peers: [d], joining: true, access: { token: 'read' } });
  await expect(joinAt(a)).rejects.toThrow('this token may only read');
  expect(await peersOf(b)).toBe('ac');
});

test('a name, a URL or a store that is taken is refused, and so is a URL where nobody answers', async () => {
  const { storeId } = await d.status();
  const apply = async (name, url, id = storeId) =>
    (
      await failure(
        clientOf(a)
          .service(membersService)
          .join({ name, urls: [url], storeId: id }),
      )
    ).message;
  expect(await apply('b', d.url)).toContain(`the name b belongs to ${b.url}`);
  expect(await apply('a', d.url)).toContain(`the name a belongs to ${a.url}`);
  expect(await apply('d', c.url)).toContain('that URL belongs to node c');
  expect(await apply('d', d.url, (await b.status()).storeId)).toContain('uses the store of node b');
  expect(await apply('e', d.url)).toContain('another node, d, answers');
  const nowhere = `http://127.0.0.1:${await reservePort()}`;
  expect(await apply('d', nowhere)).toContain('cannot call d at its advertised URL');
  expect(await peersOf(a)).toBe('bc');
  await joinAt(a);
  await joinAt(b);
  expect(await apply('d', nowhere)).toContain(`the name d belongs to ${d.url}`);
});

test('a node is not retired while the others lack a file, a fragment or a deletion of its own', async () => {
  const [only, partial, deleted] = Sample.many(3, { sizes: [9, 9] });
  const settled = () => tickUntil(founders, async () => expect((await c.status()).backlog).toBe(0));
  await c.store(only);
  await expect(retire('c')).rejects.toThrow(
    '1 of the files or deletions on node c are not yet on 2 of the other nodes',
  );
  await c.store(deleted);
  await settled();
  await c.ingest([partial.part(1)]);
  await expect(retire('c')).rejects.toThrow('has yet to send 1 of its fragments');
  await settled();
  a.down = b.down = true;
  await c.delete(deleted.id);
  a.down = b.down = false;
  await expect(retire('c')).rejects.toThrow('1 of the files or deletions');
  await tickUntil(founders, () => retire('c'));
  expect(await Promise.all([a, b].map(peersOf))).toEqual(['b', 'a']);
});

test('what is noted about copies is not trusted: a wiped node is seen to lack them', async () => {
  await c.store(new Sample(), 3);
  await b.empty();
  await expect(retire('c')).rejects.toThrow('not yet on 2 of the other nodes');
});

test('a dead node needs force; then its backlog stops counting, whatever --peers says', async () => {
  c.down = true;
  await a.store(new Sample(), 2);
  expect((await a.status()).backlog).toBe(1);
  expect(await run(a, ['peers', 'remove', 'c'])).toMatchObject({
    code: 1,
    err: expect.stringMatching(/cannot be asked what it holds.*--force/),
  });
  expect(await run(a, ['peers', 'remove', 'c', '--force'])).toEqual({ code: 0, out: 'Node c is retired.\n', err: '' });
  await a.configure({ peers: founders, minFreeBytes: 1 });
  expect(await a.status()).toMatchObject({ backlog: 0, retired: ['c'], peers: [{ name: 'b' }] });
  await a.tick();
  for (const name of ['files', 'fragments'])
    expect(await a.db.collection(name).countDocuments({ pending: 'c' })).toBe(0);

  c.down = false;
  await c.tick();
  expect(await refusal(c.postBatch([new Sample().whole()]))).toEqual([503, 'retired']);
  expect(await refusal(c.postBatch([new Sample().whole()], '/sync-receive?from=b'))).toEqual([503, 'retired']);
  await expect(join(c.context, a.url, [c.url])).rejects.toThrow('retired for good');
});

test('the command lists the members, retires the node that it asks, and warns when the majority shrinks', async () => {
  await joinAt(a);
  await a.tick();
  expect((await run(a, ['peers'])).out).toMatch(new RegExp(`^d +up +0 .*${d.url}\n\n.*A majority is 3.`, 'm'));
  const { json, err } = await runJson(d, ['peers', 'remove', 'd']);
  expect(json).toEqual({ name: 'd', majorityBefore: 3, majority: 2, untold: [] });
  expect(err).toContain('the majority shrinks from 3 to 2');
  expect((await runJson(c, ['peers'])).json).toMatchObject({
    members: [{ name: 'a' }, { name: 'b' }, { name: 'c' }],
    retired: ['d'],
  });
  expect(await run(a, ['peers', 'remove', 'x'])).toMatchObject({
    code: 1,
    err: expect.stringMatching(/knows no node named x/),
  });
});
