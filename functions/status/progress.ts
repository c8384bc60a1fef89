import { limits } from '../../shared/base/limits.ts';
import type { Progress } from '../../shared/protocol/status.ts';
import type { FileDoc } from '../../shared/store/documents.ts';
import { findFiles } from '../../shared/store/file-docs.ts';
import { keysBetween } from '../../shared/store/keys.ts';
import type { Store } from '../../shared/store/store.ts';

async function countFragments(store: Store, file: FileDoc): Promise<number> {
  const { _id: id, state, total, storedAt, present = 0, damaged = [] } = file;
  if (state === 'deleted') return 0;
  if (storedAt) return total - damaged.length;
  // Ticks move `present` along, so only the newest part of a large upload is counted.
  const newest = { _id: keysBetween(id, present + 1, total) };
  return present + (await store.fragments.countDocuments(newest, { limit: limits.gapScan }));
}

/** Files that this node does not know are left out. */
export async function readProgress(store: Store, ids: string[]): Promise<Progress> {
  const progress: Progress = {};
  for (const [id, file] of await findFiles(store, ids)) progress[id] = await countFragments(store, file);
  return progress;
}
