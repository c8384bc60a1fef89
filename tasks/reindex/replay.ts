import { idsOf } from '../../shared/base/arrays.ts';
import { limits } from '../../shared/base/limits.ts';
import type { EventContext } from '../../shared/events/channels.ts';
import { publish, type Replay } from '../../shared/events/publish.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { outboxOf } from '../../shared/outbox/messages.ts';
import type { SearchIndex } from '../../shared/search/search-index.ts';
import { readFiles } from '../../shared/store/files.ts';
import type { FileSelection } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskRun, TaskStep } from '../../shared/tasks/task-type.ts';

export interface Params {
  since?: number;
  index?: string;
  target?: string;
}

/** One step of the item that follows the files, and ends with the change to the new index `name`. */
export interface Finishing {
  node: Uses<'database'> & EventContext;
  search: SearchIndex;
  name: string;
  run: TaskStep<Params>;
}

export function replayed({ since }: Params): Omit<FileSelection, 'startedAt'> {
  return { since, withDeleted: true };
}

/** Else a replay would copy the whole catalogue into the outbox, ahead of every live event. */
export async function hasRoom({ destinations }: EventContext, store: Store, { target }: Params): Promise<boolean> {
  const filter = {
    target: { $in: target ? [target] : [...destinations.keys()] },
    dueAt: { $gte: new Date(0) },
  };
  return !(await outboxOf(store).findOne(filter, { skip: limits.replayBacklog, projection: { _id: 0, target: 1 } }));
}

/** Emits each of the files as it is now, and resolves with the ids of the deleted ones. */
export async function replay(
  node: EventContext,
  store: Store,
  run: TaskRun<Params>,
  ids: string[],
): Promise<Set<string>> {
  const { index, target } = run.params;
  const settings: Replay = { tag: `${run.id}-${run.startedAt.getTime()}`, index, target };
  const files = [...(await readFiles(store, ids)).values()];
  const deleted = files.filter(({ inMesh }) => inMesh === 'deleted');
  const live = files.filter(({ inMesh }) => inMesh !== 'deleted');
  await publish(node, store, 'reindex', live, settings);
  await publish(node, store, 'unindex', deleted, settings);
  return new Set(idsOf(deleted));
}
