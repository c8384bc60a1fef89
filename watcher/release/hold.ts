import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { hasCode } from '../../shared/base/errors.ts';
import type { Context } from '../context.ts';
import { markersBehind, markersLast } from '../scan/runs.ts';
import { isReachedWithoutLinks, looksAlike, sourceChanged, stampAt } from '../scan/source.ts';
import type { Drop } from '../state/drop.ts';
import type { Releaser } from './releaser.ts';

/** Saves the drops' receipts, moves their sources into `held/`, and has them released when the hold is over. */
export async function hold(context: Context, releaser: Releaser, drops: Drop[]): Promise<void> {
  const { state, stateFolder, options } = context;
  const start = (drop: Drop, mayMove: boolean): void => {
    drop.note({ busy: false });
    if (drop.isKept(options)) return;
    const touched = drop.moved && !looksAlike(drop.record.stamp, stampAt(state.pathOf(drop)));
    if (!drop.moved && mayMove && !move(context, drop)) return;
    const heldMs = Math.max(Date.now() - (drop.record.heldAt ?? 0), 0);
    const leftMs = Math.max(options.holdMs - heldMs, 0);
    // A copied or remounted folder changes how a held source looks, but not its bytes. A hash tells which it was.
    if (touched) drop.note({ holdEndsAt: performance.now() + leftMs });
    releaser.check(drop, touched ? 0 : leftMs);
  };
  for (const drop of drops) {
    if (!drop.isKept(options)) drop.hold();
    drop.note({ busy: true });
    state.save(drop);
  }
  // A held source has lost its name, so it moves only once the state has that name and its receipt.
  const mayMove = (await state.sync()) && stateFolder.usable;
  const [files, markers] = markersLast(drops, options.marker);
  for (const drop of files) start(drop, mayMove);
  const behind = markersBehind(markers, state.inFolder.values(), options.marker);
  for (const drop of markers) start(drop, mayMove && !behind.has(drop));
}

/** False if the source is no longer the one that was sent. One that cannot move waits out its hold where it is. */
function move({ state, stateFolder, onTaken }: Context, drop: Drop): boolean {
  const path = state.pathOf(drop);
  drop.assertMay('move');
  try {
    if (!isReachedWithoutLinks(path) || !looksAlike(drop.record.stamp, stampAt(path))) throw sourceChanged();
    renameSync(path, join(stateFolder.heldPath, drop.key));
    onTaken(drop.record.filename);
    state.move(drop);
  } catch (error) {
    if (!hasCode(error, 'source_changed')) return true;
    state.forget(drop);
    return false;
  }
  return true;
}
