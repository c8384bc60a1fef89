import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { epochMs, integer } from '../base/values.ts';
import { ByteCount, FileHead, FileId, Filename, Manifest, Producer, Sha256, StoreId, text } from './file.ts';
import { FileInfo } from './listings.ts';
import type { Service } from './service.ts';

export const Problem = v.object({
  filename: v.string(),
  state: v.picklist(['waiting', 'stuck', 'skipped']),
  reason: v.string(),
});
export type Problem = v.InferOutput<typeof Problem>;

/** A watcher's account of its folder. */
export const Report = v.object({
  waiting: ByteCount,
  sending: ByteCount,
  held: ByteCount,
  kept: ByteCount,
  stuck: ByteCount,
  skipped: ByteCount,
  /** The entries that are meant to stay. A watcher of the first release counts them as skipped. */
  ignored: v.optional(ByteCount),
  /** How long ago the last complete scan and check of kept files began, or null if there is none to trust. */
  scanAgeMs: v.nullable(ByteCount),
  error: v.nullable(v.string()),
  problems: v.pipe(v.array(Problem), v.maxLength(limits.listedProblems)),
  /** What keeps a run from being finished, until somebody helps. */
  blocking: v.optional(v.pipe(v.array(v.string()), v.maxLength(limits.listedProblems))),
});
export type Report = v.InferOutput<typeof Report>;

const Start = v.tuple([StoreId, ByteCount]);

/** Who sends a report. Two folders may use one producer's name, and even have copies of one state. */
export const Reporter = v.object({
  host: text(limits.producerBytes),
  path: text(limits.filenameBytes),
  /** Random, for each start of the watcher. */
  startId: StoreId,
  /** How often this start's report has changed. */
  revision: ByteCount,
  /** If the state could not note this report: the last start and revision that it has. */
  lastSaved: v.optional(Start),
  uptimeMs: ByteCount,
  stopped: v.boolean(),
});
export type Reporter = v.InferOutput<typeof Reporter>;

/** The earlier starts that a folder's state knows of, each with its last revision. */
export const Starts = v.pipe(v.array(Start), v.maxLength(limits.rememberedStarts));
export type Starts = v.InferOutput<typeof Starts>;

const FileIds = v.pipe(v.array(FileId), v.maxLength(limits.page));

const LocalFile = v.object({ filename: Filename, size: ByteCount, mtime: Manifest.entries.mtime });
export type LocalFile = v.InferOutput<typeof LocalFile>;

/** A stored file of the same size and mtime, or an unfinished one of the same number of fragments. */
const Candidate = v.object({
  timestamp: epochMs,
  /** The size of its fragments, and how many of them from the first on are there. */
  fragmentBytes: integer(1, limits.fragmentBytes),
  present: ByteCount,
  /** The SHA-256 of their digest, with which a sender can tell its own bytes. */
  proof: Sha256,
  /** Set if it was stored. */
  file: v.optional(FileInfo),
});
export type Candidate = v.InferOutput<typeof Candidate>;

/** What a producer asks of a node, apart from storing. */
export const uploadsService = {
  name: 'uploads',
  right: 'send',
  scoped: true,
  methods: {
    /**
     * Deletes an unfinished upload. A file that some node has completed stays. With `askAgain`, too few stores have the
     * file or its tombstone yet: if those were lost, the others would keep an upload that nobody can finish.
     */
    withdraw: { input: FileHead, output: v.object({ withdrawn: v.boolean(), askAgain: v.optional(v.boolean()) }) },
    report: {
      input: v.object({ producer: Producer, report: Report, from: v.optional(Reporter), after: v.optional(Starts) }),
      output: v.null(),
    },
    /** Removes this node's reports of those of the producer's folders whose watcher is not running. */
    forget: { input: v.object({ producer: Producer }), output: ByteCount },
    /** For each name, its newest version if that may be the sender's file. With `timestamp`, that version alone. */
    find: {
      input: v.object({
        producer: Producer,
        timestamp: v.optional(epochMs),
        files: v.pipe(v.array(LocalFile), v.maxLength(limits.filePage)),
      }),
      output: v.array(v.nullable(Candidate)),
    },
    /** Of these files, the ones that a node has deleted, and the others that fewer than `copies` stores hold now. */
    check: {
      input: v.object({
        producer: Producer,
        files: v.pipe(v.array(v.tuple([Filename, epochMs])), v.maxLength(limits.passFiles)),
        copies: integer(1, limits.copies),
      }),
      output: v.object({ deleted: FileIds, short: FileIds }),
    },
  },
} satisfies Service;
