import type { Fragment } from '../protocol/fragment.ts';

const idLength = 32;
const indexLength = 9;

/** Sorts by file, then by index, and is unique even where `_id` is the only unique index allowed. */
export function fragmentKey(id: string, index: number): string {
  return `${id}:${String(index).padStart(indexLength, '0')}`;
}

/** Names the content too, so that two writers racing for one index cannot swap each other's bytes. */
export function blobKey(key: string, { checksum, crc }: Pick<Fragment, 'checksum' | 'crc'>): string {
  return `${key}:${String(checksum).slice(0, 16)}:${crc}`;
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
