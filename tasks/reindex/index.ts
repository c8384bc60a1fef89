import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { GroupCommit } from '../../shared/base/group-commit.ts';
import { limits } from '../../shared/base/limits.ts';
import { pause } from '../../shared/base/time.ts';
import { described, queryDate, section } from '../../shared/base/values.ts';
import type { EventContext } from '../../shared/events/channels.ts';
import { IndexName } from '../../shared/protocol/events.ts';
import type { MendContext } from '../../shared/replication/mend.ts';
import type { SearchIndex } from '../../shared/search/search-index.ts';
import type { JobContext } from '../../shared/store/jobs.ts';
import { catchUp } from '../../shared/tasks/catch-up.ts';
import { defineTask, type TaskOutcome, type TaskType } from '../../shared/tasks/task-type.ts';
import { type FileItem, type FileRange, walkFiles } from '../../shared/tasks/walk.ts';
import { type Arrival, awaitArrival, type Finishing, hasRoom, type Params, replay, replayed } from './replay.ts';
import { type Switch, switchTo } from './switch.ts';

type Context = MendContext & JobContext & EventContext & { search?: SearchIndex };

/** The bounds, and the id, of the one item that follows the files where there is a new index. */
const switching = 'switch';

async function makeIndex(search: SearchIndex, name: string, task: string): Promise<void> {
  const found = name === search.alias ? { task: undefined } : await search.describe(name);
  if (!found) return search.create(name, task);
  if (found.task !== task)
    throw new DropmeshError('conflict', `the name ${name} is taken; a reindex makes a new index`);
}

async function finishStep(finishing: Finishing): Promise<TaskOutcome> {
  const { search, name, run: step } = finishing;
  if ((await search.describe(name))?.task !== step.id)
    throw new DropmeshError('conflict', `the new index ${name} is gone`);
  const { arrival = {}, change } = (step.resume ?? {}) as { arrival?: Arrival; change?: Switch };
  if (!change) {
    const next = await awaitArrival(finishing, arrival);
    return { resume: next ? { arrival: next } : { change: {} } };
  }
  const old = await search.live();
  if (old && old !== name) await step.note(`The index before was ${old}. Delete it once ${name} has taken over.`);
  const next = await switchTo(finishing, change);
  return next ? { resume: { change: next } } : 'switched';
}

export function reindexTask(node: Context): TaskType {
  const { destinations, search } = node;
  const targets = [...destinations.keys()];
  const walk = walkFiles<Params>(node, replayed);
  const replays = new GroupCommit<string, Set<string> | null>();
  return defineTask<Params, FileRange, FileItem, string>({
    name: 'reindex',
    description: 'Emits the events of all files again, or of those since a date, optionally into a new index.',
    params: v.pipe(
      section({
        since: described(v.optional(queryDate), 'Only files stored or deleted from this day on, such as 2026-01-31'),
        index: described(v.optional(IndexName), 'Build a new index of this name, and then switch to it'),
        target: described(v.optional(v.picklist(targets, `must be one of ${targets.join(', ')}`)), 'Only to this one'),
      }),
      v.check(() => targets.length > 0, 'cannot be replayed anywhere: the node has no --webhook and no --kafka'),
    ),
    defaults: { concurrency: limits.filePage, queueLimit: limits.filePage },
    timeoutMs: limits.fileStepMs,
    async split(run) {
      const { index, since } = run.params;
      const { startedAt } = await catchUp(node, run, { since });
      if (index && search) await makeIndex(search, index, run.id);
      if (index && !search)
        await run.note(`The messages name ${index}, but without --index-url no index is made or switched.`);
      return [
        ...(await walk.split({ ...run, startedAt })),
        ...(index && search ? [{ bounds: switching, total: 1, stage: 1 }] : []),
      ];
    },
    read: (bounds, cursor, run) =>
      bounds === switching
        ? { items: [{ id: switching, name: `to ${run.params.index}` }] }
        : walk.read(bounds, cursor, run),
    key: walk.key,
    async handle({ id }, step) {
      if (id === switching && search) return finishStep({ node, search, name: step.params.index ?? '', run: step });
      const { result: deleted } = await replays.join(step.id, id, async (ids) => {
        const store = await node.database.open();
        if (await hasRoom(node, store, step.params)) return replay(node, store, step, ids);
        if (targets.length > 1 && !step.params.target)
          await step.note(
            'It has had to wait for the outbox. If one destination is away, a replay with target= can go on without it.',
          );
        return pause(limits.taskCheckpointMs, step.signal).then(() => null);
      });
      if (!deleted) return { resume: true };
      return deleted.has(id) ? 'unindex' : 'reindex';
    },
  }) as TaskType;
}
