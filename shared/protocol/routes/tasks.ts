import { PageQuery } from '../queries.ts';
import { TaskChange, TaskFailuresPage, TaskId, TaskInfo, TaskRequest, TasksPage } from '../tasks.ts';
import { json, parameters, query, type Route } from './route.ts';

const id = parameters('path', { id: TaskId }, { id: "The task's id." });
const page = query(PageQuery, {
  limit: 'At most this many.',
  cursor: "The previous page's `next`.",
});
const changed = { 200: ['The task as it now is.', json(TaskInfo)] } satisfies Route['replies'];

export const taskRoutes = {
  startTask: {
    method: 'post',
    path: '/tasks',
    summary: 'Start a task',
    right: 'admin',
    scoped: true,
    body: json(TaskRequest),
    replies: {
      201: ['The task. While one with this type and these parameters runs, the code is `conflict`.', json(TaskInfo)],
    },
  },
  listTasks: {
    method: 'get',
    path: '/tasks',
    summary: "List this node's tasks and task types",
    right: 'read',
    scoped: true,
    query: page,
    replies: { 200: ['One page, the last one started first.', json(TasksPage)] },
  },
  getTask: {
    method: 'get',
    path: '/tasks/{id}',
    summary: 'Show the progress of a task',
    right: 'read',
    scoped: true,
    parameters: id,
    replies: { 200: ['The task.', json(TaskInfo)] },
  },
  changeTask: {
    method: 'patch',
    path: '/tasks/{id}',
    summary: 'Tune, pause or resume a task',
    right: 'admin',
    scoped: true,
    parameters: id,
    body: json(TaskChange),
    replies: changed,
  },
  cancelTask: {
    method: 'delete',
    path: '/tasks/{id}',
    summary: 'Cancel a task, and its repetition',
    right: 'admin',
    scoped: true,
    parameters: id,
    replies: changed,
  },
  retryTask: {
    method: 'post',
    path: '/tasks/{id}/retry',
    summary: 'Go on with a task that has ended, and run its failed items again',
    right: 'admin',
    scoped: true,
    parameters: id,
    replies: changed,
  },
  listTaskFailures: {
    method: 'get',
    path: '/tasks/{id}/failures',
    summary: 'List the items that have failed',
    right: 'read',
    scoped: true,
    parameters: id,
    query: page,
    replies: { 200: ['One page.', json(TaskFailuresPage)] },
  },
} satisfies Record<string, Route>;
