import { cpSync, existsSync, mkdirSync, readdirSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { decode } from '@msgpack/msgpack';
import { expect } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { withMongo } from '../../support/mongod.ts';
import { runDropmesh } from '../../support/process.ts';
import { until } from '../../support/wait.ts';
import { databases, testWithNodes } from '../../watcher/site.ts';

const test = testWithNodes(1);

const ask = (site, ...flags) => runDropmesh(['status', '--url', site.node.url, '--producer', site.name, ...flags]);
const isSafe = ({ safeToWipe }) => safeToWipe === 'yes';

test('a kept file that was deleted from the mesh is not safe, and no later run removes it', async ({ site }) => {
  for (const name of ['deleted', 'stored']) site.drop(name, name);
  const watcher = site.watch({ keep: true, rescan: '200ms' });
  await site.reports((report) => isSafe(report) && report.kept === 2);
  await site.node.delete((await site.files())[0].id);
  expect((await ask(site)).code).not.toBe(0);
  expect(await ask(site, '--fresh')).toMatchObject({
    code: 1,
    output: expect.stringMatching(/deleted: it was deleted from the mesh/),
  });
  await watcher.stop();

  expect(await site.once({ keep: true })).toBe(1);
  const releasing = site.watch({ once: true });
  expect(await releasing.exited).toBe(1);
  expect(releasing.logs.at(-1).problems).toMatchObject([{ filename: 'deleted', state: 'stuck' }]);
  expect([site.sources, site.held]).toEqual([['deleted'], []]);

  utimesSync(site.path('deleted'), 1e9, 1e9);
  expect(await site.once()).toBe(0);
  expect(await site.stored()).toEqual([
    ['deleted', 'deleted'],
    ['stored', 'stored'],
  ]);
});

test('a kept file that the mesh has lost is sent again, and is not safe while no node answers', async ({ site }) => {
  await site.ownMesh(databases(1));
  site.drop('f', 'bytes');
  expect(await site.once({ keep: true })).toBe(0);
  await site.node.withStore((db) => db.dropDatabase());
  expect(await site.once({ keep: true })).toBe(0);
  expect(await site.stored()).toEqual([['f', 'bytes']]);
  await site.node.process.stop();
  expect(await site.once({ keep: true })).toBe(1);
});

test('one lost connection neither fails the check of kept files nor hides that the watcher has stopped', async ({
  site,
}) => {
  const { relay, url: nodes } = await site.tap();
  const loseFirst = (matches) => {
    const lost = [];
    relay.intercept = (request, forward) =>
      lost.length === 0 && matches(request) ? void lost.push(request.path) : forward();
    return lost;
  };
  site.drop('f', 'bytes');
  expect(await site.once({ keep: true, nodes })).toBe(0);
  const checks = loseFirst(({ path }) => path === '/rpc/uploads/check');
  expect([await site.once({ keep: true, nodes }), checks.length]).toEqual([0, 1]);

  const goodbyes = loseFirst(({ path, body }) => path === '/rpc/uploads/report' && decode(body).from.stopped);
  const watcher = site.watch({ keep: true, nodes });
  await site.reports(isSafe);
  await watcher.stop();
  expect([(await ask(site)).code, goodbyes.length]).toEqual([3, 1]);
});

test('a yes shows the age of its scan, and ends when the watcher stops', async ({ site }) => {
  const watcher = site.watch();
  await site.reports(isSafe);
  expect(await ask(site)).toMatchObject({ code: 0, output: expect.stringMatching(/scan (just now|\d+s ago)/) });
  expect((await runDropmesh(['status', '--url', site.node.url])).output).toMatch(
    new RegExp(`${site.name} .* yes, scanned`),
  );
  await watcher.stop();
  site.drop('f', 'bytes');
  for (const flags of [[], ['--fresh']])
    expect(await ask(site, ...flags)).toMatchObject({
      code: 3,
      output: expect.stringContaining('its watcher has stopped'),
    });
  site.watch();
  expect((await site.reports(isSafe)).folders).toHaveLength(1);
});

test('a clone of a folder is shown beside it, and a yes needs both', async ({ site }) => {
  await site.once();
  const clone = `${site.folder}-clone`;
  cpSync(site.folder, clone, { recursive: true });
  writeFileSync(join(clone, 'unsent.part'), 'bytes');
  const cloned = site.mesh.watch(clone, { name: site.name });
  await site.reports(({ skipped }) => skipped === 1);
  site.watch();
  await site.reports(({ folders }) => folders?.some(isSafe));
  const { code, output } = await ask(site);
  expect([code, output.includes(`${clone}: 1 skipped`), output.includes(`${site.folder}: nothing left`)]).toEqual([
    1,
    true,
    true,
  ]);

  await cloned.stop();
  expect((await ask(site)).code).toBe(1);
  expect((await ask(site, '--forget')).code).toBe(0);
});

test('a bare mount point does not take the place of a folder that had unsent files', async ({ site }) => {
  site.drop('unsent.part', 'bytes');
  await site.once();
  renameSync(site.folder, `${site.folder}.away`);
  mkdirSync(site.folder);
  site.watch();
  expect(await site.reports(({ folders }) => folders?.some(isSafe))).toMatchObject({ safeToWipe: 'no', skipped: 1 });
});

test('a report that the state could not note is replaced at the next start', async ({ site }) => {
  const watcher = site.watch();
  await site.reports(isSafe);
  renameSync(site.folder, `${site.folder}.away`);
  await site.reports(({ error }) => error);
  await watcher.kill();
  renameSync(`${site.folder}.away`, site.folder);
  site.watch();
  expect((await site.reports(({ folders }) => folders?.some(isSafe))).folders).toHaveLength(1);
});

test('so is that of a start which could save nothing at all', async ({ site }) => {
  await site.once();
  const allowSaving = site.forbidSaving();
  const watcher = site.watch();
  await watcher.says(/cannot save the state/);
  await site.reports(isSafe);
  await watcher.kill();
  allowSaving();
  const { reportedAt } = await site.reports(isSafe);
  site.watch();
  expect(
    (await site.reports(({ folders }) => folders.some((one) => one.reportedAt > reportedAt))).folders,
  ).toHaveLength(1);
});

test("an earlier start's report that comes late goes once it is stale", async ({ site }) => {
  const uris = databases(1);
  await site.ownMesh(uris);
  const onReports = (work) => withMongo(uris[0], (db) => work(db.collection('reports')));
  await site.once();
  const earlier = await onReports((reports) => reports.findOne({ producer: site.name }));
  site.watch();
  await site.reports(isSafe);
  await onReports((reports) => reports.insertOne({ ...earlier, at: new Date(Date.now() - limits.reportStaleMs) }));
  site.drop('f', 'bytes');
  expect((await site.reports(isSafe)).folders).toHaveLength(1);
});

function watchWith(site, env, args = []) {
  const settings = { NAME: site.name, NODES: site.node.url, SETTLE: '0s', HOLD: '0s', ONCE: 'true', ...env };
  const twins = Object.fromEntries(Object.entries(settings).map(([name, value]) => [`DROPMESH_${name}`, value]));
  return runDropmesh(['watch', ...args], { env: twins, cwd: dirname(site.folder) });
}

test('settings that were saved with Windows line ends work like clean ones', async ({ site }) => {
  site.drop('by variable', 'x');
  expect((await watchWith(site, { FOLDER: `${site.folder}\r`, NAME: `${site.name}\r`, HOLD: '0s\r' })).code).toBe(0);
  site.drop('by argument', 'x');
  expect((await watchWith(site, {}, [`${site.folder}\r`])).code).toBe(0);
  expect([site.sources, (await site.files()).length, existsSync(`${site.folder}\r`)]).toEqual([[], 2, false]);
});

test('a folder that is missing because of how it was typed is refused, and not made', async ({ site }) => {
  const before = readdirSync(site.folder);
  const typed = [
    [`${site.path('a')} `, 'space'],
    [`"${site.path('a')}"`, 'quotes'],
    ['~/drop', '~'],
    [`${site.path('a')}\u200b`, 'invisible'],
  ];
  for (const [FOLDER, cause] of typed)
    expect(await watchWith(site, { FOLDER })).toMatchObject({ code: 2, output: expect.stringContaining(cause) });
  expect(readdirSync(site.folder)).toEqual(before);
});

test('--ignore works on lines, from the top of the folder, and with its full path', async ({ site }) => {
  const kept = ['a', 'deep/er/x.db', 'e\u0301', 'full/x', 'x.ini'];
  for (const name of [...kept, 'deep/a']) site.drop(name, 'x');
  const IGNORE = `*.db\r\n*.ini\n/a,${site.folder}/full/*,\u00e9`;
  expect((await watchWith(site, { FOLDER: site.folder, IGNORE })).code).toBe(0);
  expect(site.sources).toEqual(kept);
});

test('a pattern that could match nothing is refused before any file is taken', async ({ site }) => {
  site.drop('x.db', 'x');
  const typed = [
    ['"*.db"', 'quotes'],
    ['*.db *.ini', 'commas'],
    ['*.db;*.ini', 'commas'],
    ['logs\\*.db', 'backslash'],
    ['../x.db', 'below'],
  ];
  for (const [IGNORE, cause] of typed)
    expect(await watchWith(site, { FOLDER: site.folder, IGNORE })).toMatchObject({
      code: 2,
      output: expect.stringContaining(cause),
    });
  expect(site.sources).toEqual(['x.db']);
});

test('a skipped file that holds a run back is a problem', async ({ site }) => {
  for (const name of ['run/a', 'run/left.tmp', 'run/DONE', 'open/busy.tmp']) site.drop(name, 'x');
  site.watch({ marker: 'DONE' });
  const isOurs = ({ subject, level }) => subject === site.name && level === 'problem';
  expect(await until('it is found', async () => (await site.node.status()).findings.find(isOurs))).toMatchObject({
    kind: 'watcher-run',
    details: [expect.stringMatching(/^run\/left.tmp: /)],
  });
});

test('a kept source stays although the nodes that give its receipt have not heard of its deletion', async ({
  site,
}) => {
  const { nodes } = await site.ownMesh(databases(3));
  site.drop('f', 'bytes');
  expect(await site.once({ keep: true, copies: 3, nodes: nodes[0].url })).toBe(0);
  const tombstone = { $set: { state: 'deleted', deletedAt: new Date() } };
  await nodes[2].withStore((db) => db.collection('files').updateMany({}, tombstone));
  expect(await site.once({ nodes: nodes[0].url })).toBe(1);
  expect(site.sources).toEqual(['f']);
});

test('a clone with the same host name and path does not hide what its twin has reported since', async ({ site }) => {
  await site.once();
  cpSync(site.folder, `${site.folder}-clone`, { recursive: true });
  site.drop('unsent.part', 'bytes');
  await site.once();
  renameSync(site.folder, `${site.folder}-first`);
  renameSync(`${site.folder}-clone`, site.folder);
  site.watch();
  expect(await site.reports(({ folders }) => folders?.some(isSafe))).toMatchObject({ safeToWipe: 'no', skipped: 1 });
});

test('a folder that has vanished, and is made anew, is not safe until the old one is forgotten', async ({ site }) => {
  await site.once();
  renameSync(site.folder, `${site.folder}.away`);
  site.watch();
  expect(await site.reports(({ folders }) => folders?.some(isSafe))).toMatchObject({ safeToWipe: 'unknown' });
  expect((await ask(site, '--forget')).code).toBe(0);
});
