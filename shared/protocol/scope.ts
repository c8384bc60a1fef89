import * as v from 'valibot';
import { type FileKey, Filename, Producer } from './file.ts';

/** The files that a token or a key is limited to. A part that is left out limits nothing. */
export const KeyScope = v.object({
  producers: v.optional(
    v.pipe(v.array(Producer, 'must be a list of producers'), v.nonEmpty('must name a producer, or be left out')),
  ),
  prefix: v.optional(Filename),
});
export type KeyScope = v.InferOutput<typeof KeyScope>;

export function scopeOf({ producers, prefix }: KeyScope): KeyScope {
  return { producers, prefix };
}

export function isLimited({ producers, prefix }: KeyScope): boolean {
  return producers !== undefined || prefix !== undefined;
}

export function inScope({ producers, prefix = '' }: KeyScope, file: Pick<FileKey, 'producer' | 'filename'>): boolean {
  return (!producers || producers.includes(file.producer)) && file.filename.startsWith(prefix);
}

/** Whether every file that `inner` can ever have is in `outer` too. */
export function covers(outer: KeyScope, { producers, prefix = '' }: KeyScope): boolean {
  if (!prefix.startsWith(outer.prefix ?? '')) return false;
  return !outer.producers || (producers?.every((producer) => outer.producers?.includes(producer)) ?? false);
}

export function describeScope({ producers, prefix }: KeyScope): string {
  const files = producers ? `the files of ${producers.join(', ')}` : 'all files';
  return prefix ? `${files} whose names start with ${JSON.stringify(prefix)}` : files;
}
