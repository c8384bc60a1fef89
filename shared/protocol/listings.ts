import * as v from 'valibot';
import { ByteCount, FileId, Index, Sha256 } from './file.ts';
import { FileInfo } from './file-info.ts';

/** The reply of /files. */
export const FilesPage = v.object({ files: v.array(FileInfo), next: v.nullable(v.string()) });
export type FilesPage = v.InferOutput<typeof FilesPage>;

export const FragmentInfo = v.object({
  index: Index,
  size: ByteCount,
  checksum: Sha256,
  creationDate: v.string(),
  synced: v.boolean(),
  instancesSynced: v.array(v.string()),
  syncedFromConsumer: v.nullable(v.string()),
});
export type FragmentInfo = v.InferOutput<typeof FragmentInfo>;

/** The reply of /files/{id}/fragments. */
export const FragmentsPage = v.object({ fragments: v.array(FragmentInfo), next: v.nullable(v.string()) });
export type FragmentsPage = v.InferOutput<typeof FragmentsPage>;

export const Change = v.object({
  id: FileId,
  type: v.picklist(['complete', 'deleted']),
  at: v.string(),
  file: FileInfo,
});
export type Change = v.InferOutput<typeof Change>;

/** The reply of /changes. The log has no last page, so there is always a cursor. */
export const ChangesPage = v.object({ changes: v.array(Change), next: v.string() });
export type ChangesPage = v.InferOutput<typeof ChangesPage>;

/** A piece of a file's text. A mark is where a match starts and ends in it, in UTF-16 units. */
export const Snippet = v.object({ text: v.string(), marks: v.array(v.tuple([ByteCount, ByteCount])) });
export type Snippet = v.InferOutput<typeof Snippet>;

/** The reply of /search. `mode` is `names` where the node has no index. */
export const SearchPage = v.object({
  files: v.array(v.object({ ...FileInfo.entries, snippets: v.array(Snippet) })),
  next: v.nullable(v.string()),
  mode: v.picklist(['index', 'names']),
});
export type SearchPage = v.InferOutput<typeof SearchPage>;
