// All that `dropmesh/functions` promises. A name that is exported here can never be taken back.
// The types are written out, so that the declarations lead to none of our internal ones.
import type { Hono } from 'hono';
import { type FunctionName, factories } from '../node/functions.ts';
import { hosted } from './hosted.ts';
import { contextOf, open } from './node.ts';
import type { DropmeshNode, NodeOptions } from './options.ts';

export type { DropmeshNode, NodeOptions };

/** Connects to a node's store. It resolves while MongoDB is away too; the routes then answer 503. */
export const openNode: (options: NodeOptions) => Promise<DropmeshNode> = open;

type Factory = (node: DropmeshNode) => Hono;

function factory(name: FunctionName): Factory {
  return (node) => {
    const context = contextOf(node);
    return hosted(factories[name](context), context);
  };
}

export const createIngest: Factory = factory('ingest');
export const createSyncReceive: Factory = factory('sync-receive');
export const createSyncTick: Factory = factory('sync-tick');
export const createTaskTick: Factory = factory('task-tick');
export const createTasks: Factory = factory('tasks');
export const createServices: Factory = factory('services');
export const createLocks: Factory = factory('locks');
export const createMembers: Factory = factory('members');
export const createFiles: Factory = factory('files');
export const createKeys: Factory = factory('keys');
export const createAudit: Factory = factory('audit');
export const createSearch: Factory = factory('search');
export const createEvents: Factory = factory('events');
export const createStatus: Factory = factory('status');
export const createConsole: Factory = factory('console');
export const createMetrics: Factory = factory('metrics');
export const createOpenApi: Factory = factory('openapi');
export const createHealth: Factory = factory('health');
