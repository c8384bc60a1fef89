import { setFlagsFromString } from 'node:v8';
import { MiB } from '../shared/base/limits.ts';

/** Suits V8 and malloc to a process with a small heap, through which large buffers pass. */
export function tuneRuntime(command: string | undefined): void {
  // V8 counts buffers against the heap's limit, so with incremental marking it would be marking all the time.
  setFlagsFromString('--no-incremental-marking');
  // By default the heap grows to four times what is in use, which a watcher with a full folder cannot afford.
  if (command === 'watch') setFlagsFromString('--heap-growing-percent=50');
  // Most of our code runs often but not very often, and with full inlining, compiling it took a quarter of a new process's time.
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=200');
  // Later versions have a cheaper compiler for such code, and not this flag.
  if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=400000');
  // Once glibc has freed a block this large, it keeps smaller ones for reuse and does not fault them in anew each time.
  Buffer.allocUnsafeSlow(31 * MiB);
}
