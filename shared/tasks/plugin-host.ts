import type { Handlers, Service } from '../protocol/service.ts';
import type { TaskType } from './task-type.ts';

/** The node that has loaded a plug-in. */
export interface Host<Client> {
  readonly name: string;
  /** Calls this node with the full token, once it listens. */
  readonly client: Client;
  readonly log: Record<'debug' | 'info' | 'warn' | 'error', (message: string) => void>;
  serve<S extends Service>(service: S, handlers: Handlers<S>): void;
  task<Params, Bounds, Item, Cursor>(type: TaskType<Params, Bounds, Item, Cursor>): void;
}
