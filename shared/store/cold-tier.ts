import { limits } from '../base/limits.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { recordOf } from './files.ts';
import type { JobContext, Lap } from './jobs.ts';
import { isLapDue, runJob } from './jobs.ts';
import { readGrant } from './lease.ts';
import { moveStep } from './move-bytes.ts';
import type { Store } from './store.ts';
import { later } from './store.ts';

/** How far the cold tier has come through the files, oldest first. */
interface ColdCursor extends Lap {
  target: string;
  /** The last file that is done, and the fragment to go on with in the next. */
  after?: Pick<FileDoc, 'at' | '_id'>;
  within?: { id: string; next: number };
}

const leaseKey = 'mesh/cold-tier';

function findDue(store: Store, afterMs: number, after: ColdCursor['after']): Promise<FileDoc[]> {
  const behind = after && { $or: [{ at: { $gt: after.at } }, { _id: { $gt: after._id } }] };
  const filter = { state: 'complete', at: { $gte: after?.at, $lte: later(store, -afterMs) }, ...behind } as const;
  return store[core].files.find(filter, { sort: { at: 1, _id: 1 }, limit: limits.filePage }).toArray();
}

/**
 * Moves the bytes of files to the cold target as they come of age. Now and then it starts over, for the files that
 * were damaged when their turn came, or have been repaired since. Resolves with whether there is more to do.
 */
export async function moveToCold(node: JobContext, store: Store): Promise<boolean> {
  const { cold } = store.blobs.settings;
  if (!cold) return false;
  const resume = (saved: ColdCursor | undefined): ColdCursor =>
    saved?.target === cold.target && !isLapDue(store, saved) ? saved : { target: cold.target, startedAt: store.now };
  const seen = resume((await readGrant(store, leaseKey))?.cursors?.files as ColdCursor | undefined);
  if ((await findDue(store, cold.afterMs, seen.after)).length === 0) return false;
  const more = await runJob(node, store, leaseKey, async (job, lease) => {
    const cursor = resume(lease.cursor('files'));
    await job.repeat(async (store) => {
      const files = await findDue(store, cold.afterMs, cursor.after);
      if (files.length < limits.filePage) cursor.endedAt ??= store.now;
      let movedBytes = 0;
      for (const file of files) {
        const first = cursor.within?.id === file._id ? cursor.within.next : 1;
        const isSmall = (file.manifest?.size ?? 0) <= limits.inlineBytes;
        const step = isSmall ? undefined : await moveStep(node.database, store, recordOf(store, file), first);
        cursor.within = step?.next && !step.damaged ? { id: file._id, next: step.next } : undefined;
        if (!cursor.within) cursor.after = { at: file.at, _id: file._id };
        movedBytes += step?.movedBytes ?? 0;
        if (cursor.within || movedBytes > 0 || performance.now() > job.endsAt) break;
      }
      await lease.saveCursor('files', cursor);
      return files.length > 0;
    });
    return job.more;
  });
  return more ?? false;
}
