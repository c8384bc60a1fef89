import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { duration, integer, section } from '../base/values.ts';
import { ByteCount } from './file.ts';

export const TaskName = v.pipe(
  v.string(),
  v.regex(/^[a-zA-Z][\w-]{0,63}$/, 'must be a letter and up to 63 more letters, digits, dashes or underscores'),
);

export const TaskId = v.pipe(v.string(), v.regex(/^\w{1,64}$/, 'must be the id of a task'));

export const TaskState = v.picklist(['running', 'paused', 'done', 'failed', 'cancelled']);
export type TaskState = v.InferOutput<typeof TaskState>;

export const TaskTuning = section({
  concurrency: v.optional(integer(1, limits.taskConcurrency)),
  queueLimit: v.optional(integer(1, limits.taskQueue)),
});

const Params = v.record(v.string(), v.unknown());

/** The body of POST /tasks. */
export const TaskRequest = section({
  type: TaskName,
  params: v.optional(v.unknown()),
  ranges: v.optional(
    v.pipe(
      v.array(v.unknown(), 'must be a list of bounds'),
      v.nonEmpty('must not be empty'),
      v.maxLength(limits.taskRanges, `must have at most ${limits.taskRanges} bounds`),
    ),
  ),
  every: v.optional(duration(1000, limits.taskEveryMs)),
  ...TaskTuning.entries,
});
export type TaskRequest = v.InferInput<typeof TaskRequest>;

/** The body of PATCH /tasks/{id}. */
export const TaskChange = section({
  ...TaskTuning.entries,
  state: v.optional(v.picklist(['running', 'paused'], 'must be running or paused')),
});
export type TaskChange = v.InferOutput<typeof TaskChange>;

export const TaskInfo = v.object({
  id: v.string(),
  type: v.string(),
  params: Params,
  state: TaskState,
  /** Null while it is not known. */
  total: v.nullable(ByteCount),
  succeeded: ByteCount,
  failed: ByteCount,
  active: ByteCount,
  queued: ByteCount,
  concurrency: ByteCount,
  queueLimit: ByteCount,
  /** Items a second: lately while it runs, and over the whole run once it has ended. */
  rate: v.number(),
  secondsLeft: v.nullable(ByteCount),
  /** How many of the items that succeeded ended in each way. */
  outcomes: v.record(v.string(), ByteCount),
  ranges: v.object({ total: ByteCount, done: ByteCount }),
  notes: v.array(v.string()),
  /** Why it has failed, or, while it runs, why it waits. */
  error: v.nullable(v.string()),
  run: ByteCount,
  everyMs: v.nullable(ByteCount),
  startedAt: v.string(),
  endedAt: v.nullable(v.string()),
  nextRunAt: v.nullable(v.string()),
});
export type TaskInfo = v.InferOutput<typeof TaskInfo>;

/** The reply of GET /tasks. */
export const TasksPage = v.object({
  tasks: v.array(TaskInfo),
  next: v.nullable(v.string()),
  types: v.array(
    v.object({
      name: v.string(),
      description: v.string(),
      /** A JSON Schema of its parameters, and whether the caller may start it. The first release sends neither. */
      params: v.optional(Params),
      allowed: v.optional(v.boolean()),
    }),
  ),
  nextScrubAt: v.nullable(v.string()),
});
export type TasksPage = v.InferOutput<typeof TasksPage>;

/** The reply of GET /tasks/{id}/failures. */
export const TaskFailuresPage = v.object({
  failures: v.array(v.object({ item: v.string(), error: v.string(), at: v.string() })),
  next: v.nullable(v.string()),
});
export type TaskFailuresPage = v.InferOutput<typeof TaskFailuresPage>;
