import { hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { Alarm, pause } from '../../shared/base/time.ts';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { TaskTickResult } from '../../shared/protocol/tick.ts';
import { moveToCold } from '../../shared/store/cold-tier.ts';
import { collectOrphans } from '../../shared/store/collect.ts';
import type { JobContext } from '../../shared/store/jobs.ts';
import type { Store } from '../../shared/store/store.ts';
import { emitEvents, sampleChannels } from './events.ts';
import { drainOutbox, type OutboxContext } from './outbox.ts';
import type { TaskContext } from './run.ts';
import { taskWorker } from './tasks.ts';

async function send(node: OutboxContext & Uses<'metrics'>, store: Store): Promise<Omit<TaskTickResult, 'handled'>> {
  const moreEvents = await emitEvents(node, store);
  // The new messages are due by a later reading of the clock.
  const { delivered, more } = await drainOutbox(node, store.emits ? await node.database.open() : store);
  return { delivered, more: more || moreEvents };
}

/** Both wait while a place is away or full, which /status tells of. Resolves with whether more is due at once. */
async function tendBlobs(node: JobContext, store: Store): Promise<boolean> {
  const more = await moveToCold(node, store).catch((error) =>
    hasCode(error, 'blobs_unavailable', 'store_full') ? false : Promise.reject(error),
  );
  // Moving can take long, and collection goes by the store's clock.
  await collectOrphans(node, store.blobs.settings.cold ? await node.database.open() : store);
  return more;
}

/** The background work that is not replication. Its ticks may overlap: each piece of work has a lease of its own. */
export function createTaskTick(node: HttpContext & OutboxContext & TaskContext): App {
  const workOnTasks = taskWorker(node);

  async function tick(): Promise<TaskTickResult> {
    const store = await node.database.open();
    const work = [send(node, store), workOnTasks(store), tendBlobs(node, store), sampleChannels(node, store)] as const;
    await Promise.allSettled(work);
    const [{ delivered, more }, tasks, moreBlobs] = await Promise.all(work);
    return { delivered, handled: tasks.handled, more: more || tasks.more || moreBlobs };
  }

  return serveRoutes(node, {
    async taskTick({ query: { waitMs } }) {
      const [startedAt, alarm] = [performance.now(), new Alarm()];
      let more = false;
      const onWork = (): void => {
        more = true;
        alarm.ring();
      };
      node.database.news.on('work', onWork);
      try {
        const result = await tick();
        if (result.more || waitMs === 0) return result;
        await pause(Math.min(waitMs, limits.tickGatherMs) - (performance.now() - startedAt), node.stopping);
        await alarm.wait(startedAt + waitMs, node.stopping);
        return { ...result, more };
      } finally {
        node.database.news.off('work', onWork);
      }
    },
  });
}
