import * as v from 'valibot';
import { ByteCount, FileId, FileState, Index, Sha256 } from './file.ts';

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
