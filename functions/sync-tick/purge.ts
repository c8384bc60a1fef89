import { limits } from '../../shared/base/limits.ts';
import { counted } from '../../shared/base/text.ts';
import { pause } from '../../shared/base/time.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { Job } from '../../shared/store/jobs.ts';
import { purge } from '../../shared/store/purge-deleted.ts';
import type { Store } from '../../shared/store/store.ts';
import { dropOldest, sumTrash } from '../../shared/store/trash.ts';

type PurgeContext = Uses<'database' | 'log' | 'metrics'>;

/** Resolves with whether it has removed all that is due. */
async function purgeDue(job: Job): Promise<boolean> {
  let more = false;
  await job.repeat(async (store) => {
    more = await purge(store);
    return more;
  });
  return !more;
}

/** Removes the bytes that are due. Below --min-free, the oldest files then leave the trash until their sizes make up for it. */
export async function purgeDeleted(node: PurgeContext, job: Job, store: Store): Promise<void> {
  const { database } = node;
  if (!(await purgeDue(job)) || (await database.shortfall(store)) === 0) return;
  if ((await sumTrash(store, {})).files === 0) return;
  // The free space is remembered for a moment, and what was just purged must not be made up for twice.
  await pause(limits.folderTrustMs, job.signal);
  let wanted = await database.shortfall(store);
  await job.repeat(async (store) => {
    const { files, bytes } = await dropOldest(store, wanted);
    if (files > 0) node.log.warn(`free space is below --min-free, so ${counted(files, 'file')} left the trash early`);
    node.metrics.trashDrops.inc(files);
    wanted -= bytes;
    return files > 0 && wanted > 0;
  });
  await purgeDue(job);
}
