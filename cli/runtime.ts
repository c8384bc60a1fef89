import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { sum } from '../shared/base/arrays.ts';
import { limits, MiB } from '../shared/base/limits.ts';

/**
 * Without incremental marking, V8 does not look at the heap's limit while it only moves young objects to the old space,
 * so that could grow for minutes.
 */
function boundHeap(): void {
  setFlagsFromString('--expose-gc');
  const collect: () => void = runInNewContext('gc');
  const oldBytes = (): number =>
    sum(getHeapSpaceStatistics(), (space) => (space.space_name.startsWith('new_') ? 0 : space.space_used_size));
  let least = oldBytes();
  setInterval(() => {
    if (oldBytes() > least + Math.max(least / 8, limits.garbageBytes)) {
      collect();
      least = Infinity;
    }
    least = Math.min(least, oldBytes());
  }, limits.heapCheckMs).unref();
}

/** Suits V8 and malloc to a process with a small heap, through which large buffers pass. */
export function tuneRuntime(command: string | undefined): void {
  // V8 counts buffers against the heap's limit, so with incremental marking it would be marking all the time.
  setFlagsFromString('--no-incremental-marking');
  boundHeap();
  // What a watcher makes lives long, so a larger space for young objects would cost it 40 MiB and gain nothing.
  if (command === 'watch') setFlagsFromString('--semi-space-growth-factor=1');
  // Most of our code runs often but not very often, and with full inlining, compiling it took a quarter of a new process's time.
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=200');
  // Later versions have a cheaper compiler for such code, and not this flag.
  if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=400000');
  // Once glibc has freed a block this large, it keeps smaller ones for reuse and does not fault them in anew each time.
  Buffer.allocUnsafeSlow(31 * MiB);
}
