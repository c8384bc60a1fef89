import * as v from 'valibot';
import { limits } from '../limits.ts';
import { ByteCount, FileHead, Producer } from './file.ts';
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
  /** How long ago the last complete scan began, or null if there is none to trust. */
  scanAgeMs: v.nullable(ByteCount),
  error: v.nullable(v.string()),
  problems: v.pipe(v.array(Problem), v.maxLength(limits.listedProblems)),
});
export type Report = v.InferOutput<typeof Report>;

/** What a producer asks of a node, apart from storing. */
export const uploadsService = {
  name: 'uploads',
  right: 'send',
  methods: {
    /** Deletes an unfinished upload. A file that some node has completed stays. */
    withdraw: { input: FileHead, output: v.object({ withdrawn: v.boolean() }) },
    report: { input: v.object({ producer: Producer, report: Report }), output: v.null() },
  },
} satisfies Service;
