import { unlinkSync } from 'node:fs';
import { messageOf } from '../../shared/base/errors.ts';
import { syncFolder } from '../../shared/disk/durable.ts';
import { whenFree } from '../../shared/disk/sharing.ts';
import type { Context } from '../context.ts';
import { changeLink, isReachedWithoutLinks, isUnchanged, stampAt } from '../scan/source.ts';
import type { Drop } from '../state/drop.ts';

/** For verified sources with a fresh receipt. Returns the drops that are gone, and postpones the others. */
export async function removeSources({ state, stateFolder, options, onTaken }: Context, drops: Drop[]): Promise<Drop[]> {
  if (stateFolder.fault) return [];
  const unlink = (drop: Drop, path: string): boolean => {
    // The receipt took a while. Nothing may come between this look and the unlink.
    if (!isReachedWithoutLinks(path) || !isUnchanged(drop.record.stamp, stampAt(path))) {
      drop.postpone('waiting', 'it changed during its checks');
      return false;
    }
    changeLink(path, () => unlinkSync(path));
    if (!drop.moved) onTaken(drop.record.filename);
    return true;
  };
  const attempts = drops.map(async (drop) => {
    drop.assertMay('remove');
    try {
      return await whenFree(() => unlink(drop, state.pathOf(drop)));
    } catch (error) {
      // Each try reads the whole file, and the cause is seldom gone a moment later.
      drop.postpone('stuck', `it is stored, but cannot be removed: ${messageOf(error)}`, options.rescanMs);
      return false;
    }
  });
  const outcomes = await Promise.all(attempts);
  const gone = drops.filter((_, i) => outcomes[i]);
  // Else a power cut could bring a held source back after the state has forgotten its name.
  if (gone.some((drop) => drop.moved)) await syncFolder(stateFolder.heldPath);
  for (const drop of gone) state.forget(drop);
  return gone;
}

/** Removes a source that a power cut has emptied, if it was stored and about to leave. False if it stays. */
export function removeEmptied(drop: Drop, path: string, options: Context['options'], log: Context['log']): boolean {
  const { filename, receipt } = drop.record;
  if (!receipt || drop.isKept(options) || !isReachedWithoutLinks(path)) return false;
  unlinkSync(path);
  log.warn({ filename }, 'the original came back empty, as after a power cut; it was stored before');
  return true;
}
