import type { Logger } from '../shared/base/log.ts';
import type { Timetable } from '../shared/base/timetable.ts';
import type { ServiceClient } from '../shared/http/client/rpc.ts';
import type { NewRunEntry, RunInfo, RunKey } from '../shared/protocol/runs.ts';
import type { uploadsService } from '../shared/protocol/uploads-service.ts';
import type { Inventory } from './scan/inventory.ts';
import type { Markers } from './scan/markers.ts';
import type { Nodes } from './send/nodes.ts';
import type { Window } from './send/window.ts';
import type { Wire } from './send/wire.ts';
import type { WatcherState } from './state/state.ts';
import type { StateFolder } from './state/state-folder.ts';

export interface WatcherOptions {
  folder: string;
  /** In place of the drop folder's own `.dropmesh`. */
  stateDir?: string;
  producer: string;
  nodes: string[];
  protocol: 'batch' | 'hex';
  /** Absent, the nodes work out a majority. */
  copies?: number;
  settleMs: number;
  holdMs: number;
  rescanMs: number;
  fragmentSize: number;
  /** Fragments in a pass. Absent, a pass is measured in bytes. */
  pass?: number;
  bandwidth?: Timetable;
  ignore: string[];
  defaultIgnore: boolean;
  /** Absent, no folder is removed. */
  emptyFoldersMs?: number;
  markers?: Markers;
  keep: boolean;
  once: boolean;
}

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
  /** A producer's other calls, to the node at this URL. */
  uploads(url: string): ServiceClient<typeof uploadsService>;
  closeRun(url: string, run: RunKey, entries: NewRunEntry[]): Promise<RunInfo>;
  /** Hears that the watcher itself has taken this file out of the drop folder. */
  onTaken(filename: string): void;
}
