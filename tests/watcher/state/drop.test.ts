import { expect, test } from 'vitest';
import { Drop } from '../../../watcher/state/drop.ts';

const stamp = { ino: 1, size: 3, mtimeMs: 1, ctimeMs: 1 };
const manifest = { size: 3, sha256: 'a', digest: 'b', mtime: 1 };
const recordOf = (more) => ({
  producer: 'p1',
  filename: 'a.txt',
  timestamp: 0,
  fragmentSize: 4,
  bare: false,
  stamp,
  ...more,
});

const steps = {
  begin: (drop) => drop.begin(7),
  confirm: (drop) => {
    drop.stopCutting(manifest);
    drop.confirm();
  },
  hold: (drop) => drop.hold(),
  move: (drop) => drop.move(),
  verify: (drop) => drop.verify(stamp),
  remove: (drop) => drop.assertMay('remove'),
  restart: (drop) => drop.restart(recordOf()),
  forget: (drop) => drop.forget(),
};

function dropAfter(names) {
  const drop = new Drop('key', recordOf());
  for (const name of names) steps[name](drop);
  return drop;
}

const again = { restart: 'found', forget: 'gone' };
const staying = (stage) => ({ confirm: stage, hold: stage, verify: stage, remove: stage });

test.each([
  ['found', [], { begin: 'sending', ...again }],
  ['sending', ['begin'], { confirm: 'stored', ...again }],
  ['stored', ['begin', 'confirm'], { ...staying('stored'), move: 'held', ...again }],
  ['held', ['begin', 'confirm', 'move'], { ...staying('held'), ...again }],
  ['gone', ['begin', 'confirm', 'forget'], {}],
])('a drop that is %s takes its own steps, and any other throws and changes nothing', (stage, before, allowed) => {
  for (const [name, step] of Object.entries(steps)) {
    const drop = dropAfter(before);
    const saved = JSON.stringify(drop.record);
    if (name in allowed) step(drop);
    else {
      expect(() => step(drop)).toThrow(`cannot ${name} a.txt, which is ${stage}`);
      expect(JSON.stringify(drop.record)).toBe(saved);
    }
    expect(drop.stage, name).toBe(allowed[name] ?? stage);
  }
});

test('a held source that is sent again loses its receipt, and is held again without a move', () => {
  const drop = dropAfter(['begin', 'confirm', 'move', 'restart']);
  expect([drop.record.receipt, drop.manifest]).toEqual([undefined, undefined]);
  steps.begin(drop);
  steps.confirm(drop);
  expect(drop.stage).toBe('held');
});

test('after a crash a drop is at the stage of its record, and its hold does not start over', () => {
  expect(new Drop('key', recordOf({ timestamp: 7 })).stage).toBe('sending');
  const drop = new Drop('key', recordOf({ timestamp: 7, receipt: manifest, heldAt: 9 }), { moved: true });
  drop.hold();
  expect([drop.stage, drop.manifest, drop.record.heldAt]).toEqual(['held', manifest, 9]);
});
