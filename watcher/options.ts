export interface WatcherOptions {
  folder: string;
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
  bytesPerSecond?: number;
  ignore: string[];
  marker?: string;
  keep: boolean;
  once: boolean;
}
