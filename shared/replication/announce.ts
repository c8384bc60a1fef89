import { idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Link } from '../mesh/link.ts';
import { readUntold } from '../store/catalogue.ts';
import type { Job } from '../store/jobs.ts';
import { isFresh, later } from '../store/store.ts';
import { exchange } from './exchange.ts';

/**
 * Tells the peer which files were completed, damaged or deleted here since it last heard. Storing comes first: while
 * completions pour in and none has waited long, a full page of them is left for later, and the result is false.
 */
export async function announce(job: Job, link: Link): Promise<boolean> {
  let calm = true;
  await job.repeat(async (store) => {
    const files = await readUntold(store, link.peer.name);
    const full = files.length === limits.cataloguePage;
    const overdue = later(store, -limits.newsWaitMs);
    const canWait =
      files.some(({ at }) => isFresh(store, at)) && files.every(({ complete, at }) => complete && at > overdue);
    calm = !full || !canWait;
    if (calm && files.length > 0) await exchange(store, link, idsOf(files));
    return calm && full;
  });
  return calm;
}
