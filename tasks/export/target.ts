import { createHash } from 'node:crypto';
import { DropmeshError } from '../../shared/base/errors.ts';
import type { FileHash } from '../../shared/files/file-hash.ts';
import type { Reader } from '../../shared/files/reader.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import type { Store } from '../../shared/store/store.ts';

/** A file or an object that is there. */
export interface Found {
  /** For messages. */
  place: string;
  size: number;
  /** Only where the hash takes reading it. */
  mtime?: number;
  sha256(): Promise<string>;
}

/** One step of writing a stored file. */
export interface Write {
  file: FileRecord;
  size: number;
  reader: Reader;
  /** What the last step returned as `resume`. */
  earlier: unknown;
  signal: AbortSignal;
  /** Asked just before the file gets its name, if something has that. It throws unless that may be replaced or kept. */
  isThere(found: Found): Promise<boolean>;
}

export type Written = 'written' | 'unchanged' | { resume: unknown };

/** Where an export writes. Paths have `/`, and cannot leave it. Nothing shows under its name before it is whole. */
export interface Target {
  /** Throws `folder_unavailable` while it is away. */
  check(store: Store): Promise<void>;
  /** Runs some calls. If they fail because the target is away, it throws that. */
  use<T>(store: Store, work: () => Promise<T>): Promise<T>;
  makeFolder(path: string): Promise<void>;
  /** Where a file and a folder cannot share a name: renames the `older` of them, if it is there, and gives its new name. */
  setAside?(path: string, older: 'file' | 'folder', before?: () => Promise<void>): Promise<string | undefined>;
  look(path: string): Promise<Found | undefined>;
  /** Makes sure of a file that was found in place. */
  keep(path: string): Promise<void>;
  writeStep(path: string, write: Write): Promise<Written>;
  /** Drops what unfinished steps have left. */
  abandon(path: string, file: FileRecord, earlier: unknown): Promise<void>;
  writeBytes(path: string, bytes: Buffer): Promise<void>;
  remove(path: string): Promise<void>;
}

export function mtimeOf({ manifest, versionTime }: FileRecord): number {
  return manifest?.mtime ?? versionTime;
}

/** For a hash that has read the whole file. */
export function checkHash(hash: FileHash, { file, size }: Write): string {
  const sha256 = hash.sha256();
  if (sha256 === (file.manifest?.sha256 ?? sha256) && hash.offset === size) return sha256;
  throw new DropmeshError('bad_checksum', 'the stored bytes do not match its SHA-256; run a scrub');
}

export async function sha256Of(chunks: AsyncIterable<Uint8Array>): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of chunks) hash.update(chunk);
  return hash.digest('hex');
}
