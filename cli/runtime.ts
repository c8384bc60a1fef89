import { setFlagsFromString } from 'node:v8';
import { MiB } from '../shared/limits.ts';

/** Suits V8 and malloc to a process with a small heap, through which large buffers pass. */
export function tuneRuntime(): void {
  // V8 counts buffers against the heap's limit, so with incremental marking it would be marking all the time.
  setFlagsFromString('--no-incremental-marking');
  setFlagsFromString('--no-turbo-inlining');
  for (const f of (process.env.V8F ?? '').split(' ').filter(Boolean)) setFlagsFromString(f);
  // Once glibc has freed a block this large, it keeps smaller ones for reuse and does not fault them in anew each time.
  Buffer.allocUnsafeSlow(31 * MiB);
}
