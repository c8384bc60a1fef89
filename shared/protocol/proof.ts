import * as v from 'valibot';
import { KiB } from '../base/limits.ts';
import { ByteCount, Index, Sha256 } from './file.ts';
import { FileInfo } from './listings.ts';

/** What one node has found in its own bytes. */
const NodeProof = v.object({
  found: v.picklist(['intact', 'reading', 'damaged', 'missing', 'deleted', 'unknown']),
  /** Of the bytes that it has read just now, once it has read them all. */
  sha256: v.nullable(Sha256),
  detail: v.nullable(v.string()),
});

/** How far a node has read. */
export const HashState = v.object({ next: Index, offset: ByteCount, hash: v.pipe(v.string(), v.maxLength(KiB)) });
export type HashState = v.InferOutput<typeof HashState>;

export const ProofStep = v.object({ ...NodeProof.entries, resume: v.optional(HashState) });
export type ProofStep = v.InferOutput<typeof ProofStep>;

/** The reply of /files/{id}/proof. */
export const Proof = v.object({
  file: FileInfo,
  nodes: v.array(v.object({ node: v.string(), ...NodeProof.entries })),
  /** Every node has read every byte, and they give the SHA-256 that the file was stored with. */
  intact: v.boolean(),
  next: v.nullable(v.string()),
});
export type Proof = v.InferOutput<typeof Proof>;
