import type { Host } from '../shared/tasks/plugin-host.ts';
import type { DropmeshClient } from './client.ts';

/** The node that has loaded a plug-in. */
export interface PluginHost extends Host<DropmeshClient> {}

/** The default export of a plug-in's module. It runs once in each process, before the node listens. */
export type Plugin = (node: PluginHost) => void | Promise<void>;
