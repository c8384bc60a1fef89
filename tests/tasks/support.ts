import * as v from 'valibot';
import { plugIn } from '../../node/plugins.ts';
import { clientOf } from '../functions/services/support.ts';
import { fatal, until } from '../support/wait.ts';

/** Restarts a node with the type `numbers`: `count` items in each of `ranges` ranges, in pages of ten. */
export async function withNumbers(node, overrides = {}, settings = {}) {
  const type = {
    name: 'numbers',
    params: v.object({ count: v.optional(v.number(), 25), ranges: v.optional(v.number(), 1) }),
    bounds: v.tuple([v.number(), v.number()]),
    split: ({ params: { count, ranges } }) =>
      Array.from({ length: ranges }, (_, i) => ({ bounds: [i * count, (i + 1) * count], total: count })),
    read: readNumbers,
    handle: () => undefined,
    ...overrides,
  };
  const extend = (context) => {
    context.log.level = 'silent';
    return plugIn(context, (host) => host.task(type), node.name);
  };
  await node.configure({ ...settings, extend });
  return clientOf(node);
}

export function readNumbers([first, end], from = first) {
  const to = Math.min(from + 10, end);
  return { items: numbers(to - from).map((i) => from + i), next: to < end ? to : undefined };
}

export function numbers(length) {
  return Array.from({ length }, (_, i) => i);
}

/** A promise that the test settles with `open`. */
export function gate() {
  let open: (value?: unknown) => void;
  const promise = new Promise((resolve) => {
    open = resolve;
  });
  return Object.assign(promise, { open });
}

export function taskShows(node, { id }, fields) {
  return until(`the task shows ${JSON.stringify(fields)}`, async () => {
    const task = await node.json(`/tasks/${id}`);
    if (Object.entries(fields).every(([name, value]) => task[name] === value)) return task;
    throw new Error(JSON.stringify(task));
  });
}

/** Ticks the node until the task has ended. Resolves with it, and its failures as `errors` by item. */
export async function finish(node, { id }, timeoutMs?) {
  const task = await until(
    'the task has ended',
    async () => {
      await node.taskTick().catch(fatal);
      const task = await node.json(`/tasks/${id}`);
      if (task.endedAt) return task;
      throw new Error(JSON.stringify(task));
    },
    timeoutMs,
  );
  const { failures } = await node.json(`/tasks/${id}/failures?limit=1000`);
  return { ...task, errors: Object.fromEntries(failures.map(({ item, error }) => [item, error])) };
}

export async function runTask(node, type, params, timeoutMs?) {
  return finish(node, await clientOf(node).startTask({ type, params }), timeoutMs);
}
