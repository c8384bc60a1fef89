import type { Range } from '../protocol/ranges.ts';
import { core } from './collections.ts';
import { completeFiles } from './complete.ts';
import type { FileDoc } from './documents.ts';
import { findFiles } from './file-docs.ts';
import { fewFragments } from './gaps.ts';
import type { Store } from './store.ts';

/** A file of which this store lacks fragments, or has wrong ones. */
export interface Unfinished {
  id: string;
  /** Of its manifest, if that has come. */
  digest: string | undefined;
  missing: Range[];
  /** Fragments have come in order since the last look, so the upload is alive and will bring the rest itself. */
  growing: boolean;
}

export type UnfinishedCursor = Pick<FileDoc, 'at' | '_id'> | null;

/** One page of the ids of the files that this store does not hold intact, oldest first. */
export async function listUnfinished(
  store: Store,
  after: UnfinishedCursor,
  limit: number,
): Promise<{ ids: string[]; next: UnfinishedCursor }> {
  const behind = after && { at: { $gte: after.at }, $or: [{ at: { $gt: after.at } }, { _id: { $gt: after._id } }] };
  const options = { sort: { at: 1, _id: 1 }, limit, projection: { at: 1 } } as const;
  const page = await store[core].files.find({ state: 'receiving', ...behind }, options).toArray();
  return { ids: page.map((file) => file._id), next: page[limit - 1] ?? null };
}

export async function hasUnfinished(store: Store): Promise<boolean> {
  return (await listUnfinished(store, null, 1)).next !== null;
}

/** Completes those that a crash left whole, and returns the rest. `recheck` looks at the complete ones too. */
export async function findUnfinished(store: Store, ids: string[], recheck = false): Promise<Unfinished[]> {
  const files = [...(await findFiles(store, ids)).values()].filter((file) => recheck || file.state === 'receiving');
  return [...(await completeFiles(store, files, { thorough: () => true })).values()]
    .filter(({ file, missing }) => file.state === 'receiving' && (missing.length > 0 || file.mismatch))
    .map(({ file: { _id: id, manifest, present, total, storedAt, damaged }, missing }) => {
      // Only a large file remembers the last look. At the first, one without a manifest may well be on its way.
      const seen = present ?? (total > fewFragments && !manifest ? 0 : Infinity);
      const growing = !storedAt && !damaged?.length && (missing[0]?.[0] ?? 0) > seen + 1;
      return { id, digest: manifest?.digest, missing, growing };
    });
}
