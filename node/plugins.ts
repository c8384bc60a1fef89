import { pathToFileURL } from 'node:url';
import * as v from 'valibot';
import { DropmeshError, messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { check, integer } from '../shared/base/values.ts';
import { defineService, type Handlers, isOwnService, type Service } from '../shared/protocol/service.ts';
import { TaskName, TaskTuning } from '../shared/protocol/tasks.ts';
import type { Host } from '../shared/tasks/plugin-host.ts';
import type { TaskType } from '../shared/tasks/task-type.ts';
import type { NodeContext } from './context.ts';

type NodePlugin<Client> = (host: Host<Client>) => void | Promise<void>;

function refuse(message: string): never {
  throw new DropmeshError('bad_request', message);
}

function addService({ services, metrics }: NodeContext, service: Service, handlers: Handlers<Service>): void {
  const { name, methods } = defineService(service);
  if (isOwnService(name)) refuse(`the service name ${name} is kept for dropmesh itself`);
  if (services.has(name)) refuse(`the service ${name} is served already`);
  for (const [method, { timer }] of Object.entries(methods)) {
    if (typeof handlers?.[method] !== 'function') refuse(`${name}.${method} has no handler`);
    // Now, so that a timer whose name is taken is blamed on its plug-in.
    metrics.serviceTimer(name, method, timer);
  }
  services.set(name, { service, handlers });
}

const Handler = v.function('must be a function');
const TaskDefinition = v.object({
  name: TaskName,
  defaults: v.optional(TaskTuning),
  timeoutMs: v.optional(integer(1, limits.timerMs)),
  split: Handler,
  read: Handler,
  handle: Handler,
});

function addTaskType({ taskTypes }: NodeContext, type: TaskType): void {
  const { name } = check(v.object({ task: TaskDefinition }), { task: type }).task;
  if (taskTypes.has(name)) refuse(`there is a task type ${name} already`);
  taskTypes.set(name, type);
}

/** Runs a plug-in. The node's functions are made afterwards, from what it has added. */
export async function plugIn<Client>(
  node: NodeContext,
  plugin: NodePlugin<Client>,
  name: string,
  connect: (url: string) => Client,
): Promise<void> {
  let starting = true;
  let client: Client | undefined;
  const host: Host<Client> = {
    name,
    log: node.log,
    get client() {
      client ??= connect(node.url ?? refuse('this node does not know its own URL'));
      return client;
    },
    serve(service, handlers) {
      if (!starting) refuse('a plug-in must serve its services before its function ends');
      addService(node, service, handlers as Handlers<Service>);
    },
    task(type) {
      if (!starting) refuse('a plug-in must add its task types before its function ends');
      addTaskType(node, type as TaskType);
    },
  };
  await plugin(host);
  starting = false;
}

export async function loadPlugins(
  node: NodeContext,
  paths: string[],
  name: string,
  connect: (url: string) => unknown,
): Promise<void> {
  for (const path of paths) {
    try {
      const { default: plugin } = await import(pathToFileURL(path).href);
      if (typeof plugin !== 'function') refuse('its default export must be a function, which gets the node');
      await plugIn(node, plugin, name, connect);
    } catch (error) {
      node.log.debug({ err: error }, 'a plug-in failed');
      throw new DropmeshError('cannot_start', `--plugin ${path}: ${messageOf(error)}`);
    }
  }
}
