import * as v from 'valibot';
import { type ErrorCode, isErrorCode } from '../base/errors.ts';
import { ByteCount, FileId, FileState, Index, Sha256, StoreId } from './file.ts';
import { Ranges } from './ranges.ts';

/** A code from a newer release still reads as an error. */
export const ErrorBody = v.object({
  code: v.pipe(
    v.string(),
    v.transform((code): ErrorCode => (isErrorCode(code) ? code : 'internal')),
  ),
  message: v.string(),
});

export const Holder = v.object({ node: v.string(), storeId: StoreId });
export type Holder = v.InferOutput<typeof Holder>;

/** What became of one file in a request. */
export const Outcome = v.object({
  id: FileId,
  state: FileState,
  error: v.optional(ErrorBody),
  /** With a conflict: the fragments that were turned down. Absent, it was all of them. */
  refused: v.optional(v.array(Index)),
  /** With a manifest: the fragments that this store still lacks. */
  missing: v.optional(Ranges),
  /** With too few copies: how many fragments this request brought to peers that were behind. */
  pushed: v.optional(ByteCount),
  /** Present only if enough distinct stores confirmed the whole file during this request. */
  receipt: v.optional(v.object({ sha256: Sha256, stores: v.array(Holder) })),
});
export type Outcome = v.InferOutput<typeof Outcome>;

/** The reply of /ingest and /sync-receive. `files` is in the order of the request. */
export const Reply = v.object({ ...Holder.entries, copies: Index, files: v.array(Outcome) });
export type Reply = v.InferOutput<typeof Reply>;
