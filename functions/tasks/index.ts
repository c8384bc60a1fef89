import type { NodeContext } from '../../node/context.ts';
import { check } from '../../shared/base/values.ts';
import { type App, createApp, type RequestContext } from '../../shared/http/server/app.ts';
import { readJson } from '../../shared/http/server/body.ts';
import { queryOf } from '../../shared/http/server/routes.ts';
import { PageQuery } from '../../shared/protocol/queries.ts';
import type { Right } from '../../shared/protocol/service.ts';
import { TaskChange, TaskRequest } from '../../shared/protocol/tasks.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskDoc } from '../../shared/tasks/documents.ts';
import { cancel, change, findTask, retry, start } from './control.ts';
import { infoOf } from './info.ts';
import { listFailures, listTasks } from './list.ts';

/** Starts, shows and steers tasks. Task ticks do their work. */
export function createTasks(node: NodeContext): App {
  const open = (c: RequestContext, right: Right): Promise<Store> => {
    node.access.admit(c, right);
    return node.database.open();
  };
  const find = (c: RequestContext, store: Store): Promise<TaskDoc> => findTask(store, c.req.param('id') ?? '');

  /** Answers with the task as it is after `act`. */
  async function steer(c: RequestContext, act: (store: Store, task: TaskDoc) => Promise<void>): Promise<Response> {
    const store = await open(c, 'full');
    await act(store, await find(c, store));
    return c.json(await infoOf(store, await find(c, store)));
  }

  return createApp(node.log)
    .post('/tasks', async (c) => {
      const store = await open(c, 'full');
      const task = await start(node, store, check(TaskRequest, await readJson(c, node.budget)));
      return c.json(await infoOf(store, task), 201);
    })
    .get('/tasks', async (c) => c.json(await listTasks(node, await open(c, 'read'), check(PageQuery, queryOf(c)))))
    .get('/tasks/:id', async (c) => {
      const store = await open(c, 'read');
      return c.json(await infoOf(store, await find(c, store)));
    })
    .get('/tasks/:id/failures', async (c) => {
      const store = await open(c, 'read');
      return c.json(await listFailures(store, await find(c, store), check(PageQuery, queryOf(c))));
    })
    .patch('/tasks/:id', (c) =>
      steer(c, async (store, task) => change(store, task, check(TaskChange, await readJson(c, node.budget)))),
    )
    .delete('/tasks/:id', (c) => steer(c, cancel))
    .post('/tasks/:id/retry', (c) => steer(c, retry));
}
