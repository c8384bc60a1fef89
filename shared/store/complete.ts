import type { AnyBulkWriteOperation } from 'mongodb';
import { groupBy } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { Layout } from '../protocol/listings.ts';
import { type Range, rangesOf } from '../protocol/ranges.ts';
import type { Holder } from '../protocol/reply.ts';
import { core } from './collections.ts';
import { markDamaged, markMismatch } from './damage.ts';
import type { FileDoc } from './documents.ts';
import { findFiles } from './file-docs.ts';
import { findGaps, type Gaps } from './gaps.ts';
import { turnAfter } from './pending-events.ts';
import { findDamage } from './read-fragments.ts';
import { idIndex } from './setup.ts';
import { peerNames, type Store } from './store.ts';

/** `complete` here means: found whole, and confirmed by a journaled write, just now. */
export interface Standing {
  file: FileDoc;
  missing: Range[];
}

export interface CompleteOptions {
  /** The files whose gaps the caller wants named. */
  thorough(file: FileDoc): boolean;
  /** Files that need no search for gaps, because the caller has just written every fragment. */
  known?: Map<string, Gaps>;
  /** A peer that is known to hold the file whole. */
  holderOf?(file: FileDoc): Holder | undefined;
}

interface Change {
  file: FileDoc;
  set: Partial<FileDoc>;
}

export function completion(
  store: Store,
  file: FileDoc,
  { size, digest, stride }: Layout,
  holder?: Holder,
): Partial<FileDoc> {
  // Even a file that is complete already gets a write: its reply proves that the journal has the earlier ones.
  if (file.state === 'complete') return { state: 'complete' };
  if (file.storedAt) return { state: 'complete', pending: peerNames(store) };
  return {
    state: 'complete',
    storedAt: store.now,
    at: store.now,
    unloggedCompletion: true,
    holders: holder ? [holder.storeId] : [],
    copies: holder ? 2 : 1,
    pending: peerNames(store).filter((name) => name !== holder?.node),
    ...(file.restored && { unfinishedRestore: true }),
    ...(stride && { stride }),
    ...(file.bare
      ? { manifest: { size, digest }, unhashed: true }
      : { indexAt: turnAfter(store, limits.eventTakeoverMs) }),
  };
}

/** False if a record changed since it was read: a tombstone, damage, another manifest or a faster request. */
async function apply(store: Store, changes: Change[]): Promise<boolean> {
  const alike = groupBy(changes, ({ file, set }) => JSON.stringify([file.state, set]));
  const operations = [...alike.values()].map((group): AnyBulkWriteOperation<FileDoc> => {
    const [{ file, set }] = group;
    const filter = {
      _id: { $in: group.map((change) => change.file._id) },
      state: file.state,
      storedAt: { $exists: file.storedAt !== undefined },
      'damaged.0': { $exists: false },
      ...(file.manifest && { 'manifest.digest': { $in: group.map((change) => change.file.manifest?.digest) } }),
    };
    const update = { $set: set, $unset: { present: true, mismatch: true, unproven: true } } as const;
    return { updateMany: { filter, update, hint: idIndex } };
  });
  if (operations.length === 0) return true;
  return (await store[core].files.bulkWrite(operations, { ordered: false })).matchedCount === changes.length;
}

/** A damaged record looks like other bytes, until its CRC is checked. */
async function explainMismatch(store: Store, file: FileDoc): Promise<Standing> {
  const damaged = file.mismatch ? [] : await findDamage(store, file._id, file.total);
  if (damaged.length > 0) {
    await markDamaged(store, file._id, damaged);
    return { file: { ...file, state: 'receiving' }, missing: rangesOf(damaged) };
  }
  if (!file.mismatch) await markMismatch(store, file);
  return { file: { ...file, state: 'receiving', mismatch: true }, missing: [] };
}

/** Completes those of the files that are whole, and says where each stands. */
export async function completeFiles(
  store: Store,
  files: FileDoc[],
  options: CompleteOptions,
): Promise<Map<string, Standing>> {
  const standings = new Map<string, Standing>();
  let { known } = options;
  for (let round = 0; round < 5; round++) {
    const unknown = files.filter((file) => file.state !== 'deleted' && !known?.has(file._id));
    const gapsById = await findGaps(store, unknown, options.thorough);
    const changes: Change[] = [];
    for (const file of files) {
      const { missing = [], layout } = known?.get(file._id) ?? gapsById.get(file._id) ?? {};
      const { manifest } = file;
      const standing: Standing = { file, missing };
      standings.set(file._id, standing);
      if (file.state === 'complete' && missing.length > 0) {
        await markDamaged(
          store,
          file._id,
          missing.map(([first]) => first),
        );
        standing.file = { ...file, state: 'receiving' };
      } else if (layout && manifest && (layout.digest !== manifest.digest || layout.size !== manifest.size)) {
        standings.set(file._id, await explainMismatch(store, file));
      } else if (layout && (manifest || file.bare)) {
        const set = completion(store, file, layout, options.holderOf?.(file));
        changes.push({ file, set });
        standing.file = { ...file, ...set, mismatch: undefined };
      }
    }
    if (await apply(store, changes)) return standings;
    const ids = changes.map((change) => change.file._id);
    for (const id of ids) standings.delete(id);
    files = [...(await findFiles(store, ids)).values()];
    known = undefined;
  }
  throw new DropmeshError('busy', 'the file keeps changing state; try again');
}
