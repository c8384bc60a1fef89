import { type App, type HttpContext, type RequestContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { TaskInfo } from '../../shared/protocol/tasks.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskDoc } from '../../shared/tasks/documents.ts';
import type { TaskTypes } from '../../shared/tasks/task-type.ts';
import { cancel, change, findTask, retry, start } from './control.ts';
import { infoOf, listFailures, listTasks } from './info.ts';

/** Starts, shows and steers tasks. Task ticks do their work. */
export function createTasks(node: HttpContext & Uses<'database'> & { taskTypes: TaskTypes }): App {
  const { database, taskTypes } = node;
  const find = (c: RequestContext, store: Store): Promise<TaskDoc> => findTask(store, c.req.param('id') ?? '');

  /** Answers with the task, as it is after `act` if there is one. */
  async function show(c: RequestContext, act?: (store: Store, task: TaskDoc) => Promise<void>): Promise<TaskInfo> {
    const store = await database.open();
    await act?.(store, await find(c, store));
    if (act) database.news.emit('work');
    return infoOf(store, await find(c, store));
  }

  return serveRoutes(node, {
    async startTask({ body }) {
      const store = await database.open();
      const task = await start(taskTypes, store, body);
      database.news.emit('work');
      return infoOf(store, task);
    },
    listTasks: async ({ query }) => listTasks(taskTypes, await database.open(), query),
    getTask: ({ c }) => show(c),
    async listTaskFailures({ c, query }) {
      const store = await database.open();
      return listFailures(store, await find(c, store), query);
    },
    changeTask: ({ c, body }) => show(c, (store, task) => change(store, task, body)),
    cancelTask: ({ c }) => show(c, cancel),
    retryTask: ({ c }) => show(c, retry),
  });
}
