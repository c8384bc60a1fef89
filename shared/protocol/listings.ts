import * as v from 'valibot';
import { ByteCount, FileId, FileState, Index, Sha256 } from './file.ts';

/** For what a node of the first release does not send. */
const Recent = v.optional(v.nullable(v.string()));

/** A file as /files shows it. */
export const FileInfo = v.object({
  id: FileId,
  producer: v.string(),
  filename: v.string(),
  timestamp: v.string(),
  uniqueFileName: v.string(),
  size: v.nullable(ByteCount),
  sha256: v.nullable(Sha256),
  mtime: v.nullable(v.string()),
  total: Index,
  state: FileState,
  storedAt: v.nullable(v.string()),
  deletedAt: v.nullable(v.string()),
  heldBy: v.array(v.string()),
  /** The name of the key. */
  deletedBy: Recent,
  restorableUntil: Recent,
  restoredAs: Recent,
  restoredFrom: Recent,
});
export type FileInfo = v.InferOutput<typeof FileInfo>;

/** What a store proved about a file's bytes when it completed it. Stores with equal digests hold equal bytes. */
export const Layout = v.object({
  size: ByteCount,
  digest: Sha256,
  /** The size of every fragment but the last, or null where they differ. */
  stride: v.nullable(ByteCount),
});
export type Layout = v.InferOutput<typeof Layout>;

/** Why a node's own list may lack files of the mesh. */
export const Behind = v.object({
  /** `new`: it may have no record of older files. `untold`: a peer has news for it. `missing`: it lacks bytes. */
  cause: v.picklist(['new', 'untold', 'missing']),
  message: v.string(),
});
export type Behind = v.InferOutput<typeof Behind>;

/** The reply of /files. A node of the first release has neither `behind` nor `silent`. */
export const FilesPage = v.object({
  files: v.array(FileInfo),
  next: v.nullable(v.string()),
  /** Of one node's list. */
  behind: v.optional(v.nullable(Behind)),
  /** Of the mesh's list: the nodes that did not answer. */
  silent: v.optional(v.array(v.string())),
});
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
export const ChangesPage = v.object({
  changes: v.array(Change),
  next: v.string(),
  /** The page has ended early, after a long run of changes outside the key's scope. */
  more: v.optional(v.literal(true)),
});
export type ChangesPage = v.InferOutput<typeof ChangesPage>;

/** The headers of a deletion's reply. A node of the first release sends neither. */
export const restorableHeader = 'dropmesh-restorable-until';
export const olderNodesHeader = 'dropmesh-older-nodes';

/** A piece of a file's text. A mark is where a match starts and ends in it, in UTF-16 units. */
export const Snippet = v.object({ text: v.string(), marks: v.array(v.tuple([ByteCount, ByteCount])) });
export type Snippet = v.InferOutput<typeof Snippet>;

/** The reply of /search. `mode` is `names` where the node has no index. */
export const SearchPage = v.object({
  files: v.array(
    v.object({
      ...FileInfo.entries,
      snippets: v.array(Snippet),
      /** Only the start of its text is in the index. */
      textCut: v.optional(v.literal(true)),
      /** Why a document's text is not in the index. */
      textMissing: v.optional(v.string()),
    }),
  ),
  next: v.nullable(v.string()),
  mode: v.picklist(['index', 'names']),
  /** Set if the names are those of a node that is behind. */
  behind: v.optional(Behind),
});
export type SearchPage = v.InferOutput<typeof SearchPage>;
