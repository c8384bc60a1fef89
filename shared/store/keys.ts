import { randomBytes } from 'node:crypto';
import { limits } from '../base/limits.ts';
import type { Fragment } from '../protocol/fragment.ts';

const idLength = 32;
const indexLength = 9;

/** Sorts by file, then by index, and is unique even where `_id` is the only unique index allowed. */
export function fragmentKey(id: string, index: number): string {
  return `${id}:${String(index).padStart(indexLength, '0')}`;
}

/** In MongoDB. It names the content too, so that two writers racing for one index cannot swap each other's bytes. */
export function blobKey(key: string, { checksum, crc }: Pick<Fragment, 'checksum' | 'crc'>): string {
  return `${key}:${String(checksum).slice(0, 16)}:${crc}`;
}

/**
 * In a folder or a bucket, where a name is never used twice: the file, its fragments, and when they were written. The
 * blobs of one write share the subfolder of its `leadingKey`, and so its sync.
 */
export function newBlobName(firstKey: string, count: number, now: Date, leadingKey = firstKey): string {
  const [id, first] = [fileIdIn(firstKey), indexIn(firstKey)];
  return `${leadingKey.slice(0, 2)}/${id}-${first}-${first + count - 1}-${now.getTime()}-${randomBytes(6).toString('hex')}`;
}

/** Undefined for a name that is not ours. A draft that a crash has left has an ending, too. */
export function parseBlobName(name: string): { id: string; first: number; last: number; at: Date } | undefined {
  const [, id, first, last, ms] = /^\w\w\/([\da-f]{32})-(\d{1,9})-(\d{1,9})-(\d{1,15})-[\da-f.]+$/.exec(name) ?? [];
  return id ? { id, first: Number(first), last: Number(last), at: new Date(Number(ms)) } : undefined;
}

/** The fragments in a blob of either kind. */
export function fragmentKeysIn(blob: string): string[] {
  const named = parseBlobName(blob);
  if (!named) return /^[\da-f]{32}:\d{9}(?=:)/.exec(blob)?.slice() ?? [];
  const length = Math.min(named.last - named.first + 1, limits.batchFragments);
  return Array.from({ length }, (_, i) => fragmentKey(named.id, named.first + i));
}

export function fileIdIn(key: string): string {
  return key.slice(0, idLength);
}

export function indexIn(key: string): number {
  return Number(key.slice(idLength + 1, idLength + 1 + indexLength));
}

export function keysBetween(id: string, first: number, last: number): { $gte: string; $lte: string } {
  return { $gte: fragmentKey(id, first), $lte: fragmentKey(id, last) };
}

/** Every fragment key and blob key of these files, as index ranges. Ids are hex, so they need no escaping. */
export function keysOfFiles(ids: string[]): { $in: RegExp[] } {
  return { $in: ids.map((id) => new RegExp(`^${id}`)) };
}
