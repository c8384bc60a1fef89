import { limits } from '../../shared/base/limits.ts';
import type { Checked } from '../../shared/http/server/app.ts';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { TaskInfo } from '../../shared/protocol/tasks.ts';
import { writeAudit } from '../../shared/store/audit.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskDoc } from '../../shared/tasks/documents.ts';
import type { TaskTypes } from '../../shared/tasks/task-type.ts';
import { cancel, change, findTask, retry, start } from './control.ts';
import { infoOf, listFailures, listTasks } from './info.ts';
import { checkMayRun, seesTask } from './permission.ts';

/** Starts, shows and steers tasks. Task ticks do their work. */
export function createTasks(node: HttpContext & Uses<'database' | 'peers'> & { taskTypes: TaskTypes }): App {
  const { database, taskTypes } = node;
  type Request = Pick<Checked<'getTask'>, 'c' | 'caller'>;
  const find = ({ c, caller }: Request, store: Store): Promise<TaskDoc> =>
    findTask(store, c.req.param('id') ?? '', (task) => seesTask(taskTypes, caller, task));

  /** Notes what was done to a task, and answers with it. */
  async function report({ c, caller }: Request, store: Store, task: TaskDoc, deed: string): Promise<TaskInfo> {
    const detail = `${deed} ${task._id} (${task.type}) ${task.params}`.slice(0, limits.errorChars).toWellFormed();
    await writeAudit(store, [{ actor: node.access.actorOf(c, caller), action: 'task', detail }]);
    database.news.emit('work');
    return infoOf(store, task);
  }

  async function steer(
    request: Request,
    deed: string,
    act: (store: Store, task: TaskDoc) => Promise<void>,
  ): Promise<TaskInfo> {
    const store = await database.open();
    const task = await find(request, store);
    if (act !== cancel) checkMayRun(taskTypes, request.caller, task);
    await act(store, task);
    return report(request, store, await find(request, store), deed);
  }

  return serveRoutes(node, {
    async startTask(request) {
      const store = await database.open();
      return report(request, store, await start(node, store, request.caller, request.body), 'started');
    },
    listTasks: async ({ query, caller }) => listTasks(taskTypes, await database.open(), query, caller),
    async getTask(request) {
      const store = await database.open();
      return infoOf(store, await find(request, store));
    },
    async listTaskFailures(request) {
      const store = await database.open();
      return listFailures(store, await find(request, store), request.query);
    },
    changeTask: (request) => steer(request, 'changed', (store, task) => change(store, task, request.body)),
    cancelTask: (request) => steer(request, 'cancelled', cancel),
    retryTask: (request) => steer(request, 'retried', (store, task) => retry(store, task, request.caller)),
  });
}
