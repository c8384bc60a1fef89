import type { Handlers, Service } from '../shared/protocol/service.ts';
import type { TaskType } from '../shared/tasks/task-type.ts';
import type { DropmeshClient } from './client.ts';

/** The node that has loaded a plug-in. */
export interface PluginHost {
  readonly name: string;
  /** Calls this node with the full token, once it listens. */
  readonly client: DropmeshClient;
  readonly log: Record<'debug' | 'info' | 'warn' | 'error', (message: string) => void>;
  serve<S extends Service>(service: S, handlers: Handlers<S>): void;
  task<Params, Bounds, Item, Cursor>(type: TaskType<Params, Bounds, Item, Cursor>): void;
}

/** The default export of a plug-in's module. It runs once in each process, before the node listens. */
export type Plugin = (node: PluginHost) => void | Promise<void>;
