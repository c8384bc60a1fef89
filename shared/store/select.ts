import type { Filter } from 'mongodb';
import type { FileDoc } from './documents.ts';

export function literally(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

export function withPrefix(prefix: string | undefined): Filter<FileDoc> {
  return prefix ? { filename: { $regex: `^${literally(prefix)}` } } : {};
}

/** Files that this store has completed, those too that damage has put back into `receiving`. */
export const everStored: Filter<FileDoc> = {
  $or: [{ state: 'complete' }, { state: 'receiving', storedAt: { $exists: true } }],
};
