import type { Logger } from '../shared/base/log.ts';
import type { ServiceClient } from '../shared/http/client/rpc.ts';
import type { Pacer } from '../shared/http/client/transport.ts';
import type { uploadsService } from '../shared/protocol/uploads-service.ts';
import type { WatcherOptions } from './options.ts';
import type { Inventory } from './scan/inventory.ts';
import type { Nodes } from './send/nodes.ts';
import type { Window } from './send/window.ts';
import type { Wire } from './send/wire.ts';
import type { WatcherState } from './state/state.ts';
import type { StateFolder } from './state/state-folder.ts';

/** What the parts of one running watcher share. */
export interface Context {
  options: WatcherOptions;
  log: Logger;
  signal: AbortSignal;
  stateFolder: StateFolder;
  state: WatcherState;
  inventory: Inventory;
  nodes: Nodes;
  window: Window;
  wire: Wire;
  pacer: Pacer | undefined;
  /** A producer's other calls, to the node at this URL. */
  uploads(url: string): ServiceClient<typeof uploadsService>;
  /** Hears that the watcher itself has taken this file out of the drop folder. */
  onTaken(filename: string): void;
}
