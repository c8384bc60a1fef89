import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { epochMs, integer } from '../base/values.ts';
import { ByteCount, FileId, Filename, Producer, Sha256, text } from './file.ts';
import { FileInfo } from './listings.ts';
import { inScope, type KeyScope } from './scope.ts';

// A run's list is stored as a file, under a name that no watcher sends and that producers are refused.
const listSuffix = '/.dropmesh/run-list';

export function listNameOf(run: string): string {
  return run + listSuffix;
}

export function isRunList({ filename }: { filename: string }): boolean {
  return filename.endsWith(listSuffix);
}

export interface RunKey {
  producer: string;
  name: string;
}

export function runKeyOf(list: { producer: string; filename: string }): RunKey {
  return { producer: list.producer, name: list.filename.slice(0, -listSuffix.length) };
}

/** A key that has only a part of the folder does not have the run. */
export function isRunInScope(scope: KeyScope, { producer, name }: RunKey): boolean {
  return inScope(scope, { producer, filename: `${name}/` });
}

/** The folders that a path is in, the outermost first. */
export function foldersAbove(path: string): string[] {
  const parts = path.split('/');
  return parts.slice(1).map((_, depth) => parts.slice(0, depth + 1).join('/'));
}

const isPlainPath = v.check(
  (path: string) => !/(^|\/)\.{0,2}(\/|$)/.test(path),
  'must be a relative path, with no empty part, "." or ".."',
);
const Path = v.pipe(Filename, isPlainPath);

/** A shell completes a folder's name with a slash. */
export const RunName = v.pipe(
  text(limits.filenameBytes - listSuffix.length),
  v.transform((name) => name.replace(/(?<=.)\/$/s, '')),
  isPlainPath,
);

/** Below the run's folder. */
const content = { path: Path, size: ByteCount, sha256: Sha256, marker: v.optional(v.boolean()) };
export const FolderEntry = v.object({ folder: Path });
export type FolderEntry = v.InferOutput<typeof FolderEntry>;

/** A line of POST /runs. The node works out the id, so a run cannot name a file outside its folder. */
export const NewRunFile = v.object({ ...content, timestamp: epochMs });
export type NewRunEntry = v.InferOutput<typeof NewRunFile> | FolderEntry;

export const ndjsonType = 'application/x-ndjson';

export function toLines(values: object[]): Buffer {
  return Buffer.from(values.map((value) => `${JSON.stringify(value)}\n`).join(''));
}

/** A stored list is lines of JSON: this one, the markers, the other files by path, and the empty folders. */
export const ListHeader = v.object({
  format: v.literal(1),
  files: ByteCount,
  size: ByteCount,
  copies: integer(1, limits.copies),
});
export type ListHeader = v.InferOutput<typeof ListHeader>;

export const FileEntry = v.object({ ...content, id: FileId });
export type FileEntry = v.InferOutput<typeof FileEntry>;

export const RunState = v.picklist(['complete', 'incomplete', 'deleted'], 'must be complete, incomplete or deleted');

export const Delivery = v.object({ target: v.string(), path: v.string(), node: v.string(), at: v.string() });
export type Delivery = v.InferOutput<typeof Delivery>;

/** A run as /runs shows it. */
export const RunInfo = v.object({
  id: FileId,
  producer: Producer,
  name: v.string(),
  /** Orders the versions of a name. No file of the run has a later one. */
  timestamp: v.string(),
  files: ByteCount,
  size: ByteCount,
  state: RunState,
  /** Null while its list is short of copies. */
  completedAt: v.nullable(v.string()),
  /** Of its files: those that are deleted, and the others that lack their copies. */
  deleted: ByteCount,
  missing: ByteCount,
  /** Why it is not complete. */
  reason: v.nullable(v.string()),
  deliveredTo: v.array(Delivery),
});
export type RunInfo = v.InferOutput<typeof RunInfo>;

/** The reply of /runs. `silent` are the nodes that did not answer. */
export const RunsPage = v.object({ runs: v.array(RunInfo), next: v.nullable(v.string()), silent: v.array(v.string()) });
export type RunsPage = v.InferOutput<typeof RunsPage>;

/** `file` is what has become of it: after a restore it has another id. It is null if no node that answers knows it. */
export const RunFile = v.object({ ...FileEntry.entries, file: v.nullable(FileInfo) });
export type RunFile = v.InferOutput<typeof RunFile>;

/** The reply of /runs/{id}/files. */
export const RunFilesPage = v.object({
  files: v.array(RunFile),
  folders: v.array(v.string()),
  next: v.nullable(v.string()),
});
export type RunFilesPage = v.InferOutput<typeof RunFilesPage>;

/** The reply of /changes/runs. A run may yet be short of copies when it enters the log. */
export const RunChangesPage = v.object({
  changes: v.array(v.object({ id: FileId, producer: v.string(), name: v.string(), at: v.string() })),
  next: v.string(),
  more: v.optional(v.literal(true)),
});
export type RunChangesPage = v.InferOutput<typeof RunChangesPage>;
