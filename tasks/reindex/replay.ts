import type { Filter } from 'mongodb';
import type { NodeContext } from '../../node/context.ts';
import { limits } from '../../shared/base/limits.ts';
import { publish, type Replay } from '../../shared/events/publish.ts';
import { outboxOf } from '../../shared/outbox/messages.ts';
import type { FileDoc } from '../../shared/store/documents.ts';
import { findFiles } from '../../shared/store/file-docs.ts';
import { everStored } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskRun } from '../../shared/tasks/task-type.ts';

export interface Params {
  since?: number;
  index?: string;
  target?: string;
}

export function replayed({ since = 0 }: Params): Filter<FileDoc> {
  return { $or: [...(everStored.$or ?? []), { state: 'deleted' }], at: { $gte: new Date(since) } };
}

/** Else a replay would copy the whole catalogue into the outbox, ahead of every live event. */
export async function hasRoom({ extensions }: NodeContext, store: Store, { target }: Params): Promise<boolean> {
  const filter = {
    target: { $in: target ? [target] : [...extensions.destinations.keys()] },
    dueAt: { $gte: new Date(0) },
  };
  return !(await outboxOf(store).findOne(filter, { skip: limits.replayBacklog, projection: { _id: 0, target: 1 } }));
}

/** Emits each of the files as it is now, and resolves with the ids of the deleted ones. */
export async function replay(
  node: NodeContext,
  store: Store,
  run: TaskRun<Params>,
  ids: string[],
): Promise<Set<string>> {
  const { index, target } = run.params;
  const settings: Replay = { tag: `${run.id}-${run.startedAt.getTime()}`, index, target };
  const files = [...(await findFiles(store, ids)).values()];
  const deleted = files.filter(({ state }) => state === 'deleted');
  await publish(
    node,
    store,
    'reindex',
    files.filter(({ state }) => state !== 'deleted'),
    settings,
  );
  await publish(node, store, 'unindex', deleted, settings);
  return new Set(deleted.map(({ _id }) => _id));
}
