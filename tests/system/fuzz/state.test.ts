import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { pino } from 'pino';
import * as v from 'valibot';
import { afterAll, beforeAll, expect } from 'vitest';
import { FollowState } from '../../../cli/follow/state.ts';
import { FileHead, Index } from '../../../shared/protocol/file.ts';
import { identityOf } from '../../../watcher/state/drop.ts';
import { WatcherState } from '../../../watcher/state/state.ts';
import { StateFolder } from '../../../watcher/state/state-folder.ts';
import { tempFolder } from '../../support/files.ts';
import { byteChanges, fuzz, jsonChanges, unlessRefused } from './fuzz.ts';

const home = new StateFolder(tempFolder(), 'p1');
const [followPath, saved] = [join(home.root, 'follow.state'), {}];

beforeAll(async () => {
  await home.establish();
  writeFileSync(join(home.heldPath, 'held'), 'the only copy');
  const state = await FollowState.open(followPath);
  await state.save(['of', 'all files'], ['done', ['one', 'two']], ['store', 'id', 'cursor']);
  state.close();
  saved.follow = readFileSync(followPath);
});

afterAll(() => {
  home.close();
  rmSync(home.root, { recursive: true });
});

const stamp = { ino: 1, size: 13, mtimeMs: 1e12, ctimeMs: 1e12 };
const drop = { producer: 'p1', filename: 'a', timestamp: 1e12, fragmentSize: 1024, bare: false, stamp };
const file = { path: 'DONE', timestamp: 1e12, size: 1, sha256: '0'.repeat(64), marker: true };
const lines = [
  { version: 1 },
  ['newest', 1e12],
  ['majority', 2],
  ['start', [['id', 1]]],
  ['drop:held', drop],
  ['drop:other', { ...drop, filename: 'b' }],
  ['withdraw:id', { producer: 'p1', filename: 'c', timestamp: 1, total: 2 }],
  ['member:1:run/DONE', { producer: 'p1', name: 'run', file }],
];
const textOf = (change, at) => lines.map((line, i) => (i === at ? change : JSON.stringify)(line)).join('\n');
const states = fc.oneof(
  byteChanges.map((change) => change(Buffer.from(textOf()))),
  fc.tuple(jsonChanges, fc.nat(lines.length - 1)).map(([change, at]) => textOf(change, at)),
);

fuzz('whatever its state says, a watcher knows each held file, and can send it and new ones', states, async (text) => {
  writeFileSync(join(home.path, 'state.jsonl'), text);
  const options = { producer: 'p1', fragmentSize: 1024, protocol: 'batch' };
  const state = await unlessRefused(() => new WatcherState(home, options, pino({ level: 'silent' })));
  if (!state) return false;
  state.begin(state.add('new', stamp));
  state.noteReport('next', 1);
  const drops = [...state.drops];
  expect(drops.map((one) => state.pathOf(one))).toContain(join(home.heldPath, 'held'));
  for (const { record } of drops) v.parse(FileHead, identityOf(record).head);
  v.parse(Index, state.majority);
  return drops.length === 3;
});

fuzz(
  "follow's state is whole, or refused",
  byteChanges,
  async (change) => {
    writeFileSync(followPath, change(saved.follow));
    const state = await unlessRefused(() => FollowState.open(followPath));
    state?.close();
    if (state)
      expect([state.subject, ...state.done, ...state.cursors]).toEqual(['all files', 'one', 'two', ['id', 'cursor']]);
    return state;
  },
  500,
);
