import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { digits, duration, queryDate, queryMtime, queryTimestamp } from '../base/values.ts';
import { FileId, Filename, FileState, Producer, StoreId } from './file.ts';
import { RunName, RunState } from './runs.ts';
import { KeyScope } from './scope.ts';

// What each route takes beside its body. The routes check with these, and /openapi.json is made of them.

const Limit = v.optional(digits(1, limits.page), 100);

export const TaskTickQuery = v.object({ waitMs: v.optional(digits(0, limits.tickWaitMs), 0) });

export const PageQuery = v.object({ limit: Limit, cursor: v.optional(v.string()) });
export type PageQuery = v.InferOutput<typeof PageQuery>;

export const TreeQuery = v.object({ ...PageQuery.entries, limit: v.optional(digits(1, limits.page), limits.page) });

export const RootQuery = v.object({
  producer: v.optional(Producer),
  prefix: v.optional(Filename),
  ...TreeQuery.entries,
});

export const VersionsQuery = v.object({ producer: Producer, filename: Filename, ...PageQuery.entries });

const Switch = v.optional(v.picklist(['true', 'false'], 'must be true or false'));

export const ArchiveQuery = v.object({
  producer: v.optional(Producer),
  folder: v.optional(Filename),
  run: v.optional(FileId),
  summary: Switch,
});
export type ArchiveQuery = v.InferOutput<typeof ArchiveQuery>;

export const Scope = v.picklist(['node', 'mesh'], 'must be node or mesh');

export const FilesQuery = v.object({
  scope: v.optional(Scope),
  producer: v.optional(Producer),
  filename: v.optional(Filename),
  prefix: v.optional(Filename),
  q: v.optional(Filename),
  since: v.optional(queryDate),
  state: v.optional(FileState, 'complete'),
  restorable: Switch,
  within: v.optional(v.pipe(v.string(), v.parseJson(undefined, 'must be JSON'), KeyScope)),
  ...PageQuery.entries,
});
export type FilesQuery = v.InferOutput<typeof FilesQuery>;

export const DeleteQuery = v.object({ purge: Switch });

export const UsageQuery = v.pick(FilesQuery, ['producer', 'prefix', 'cursor']);
export type UsageQuery = v.InferOutput<typeof UsageQuery>;

export const StatusQuery = v.object({ scope: v.optional(Scope, 'mesh') });

export const SearchQuery = v.object({
  q: Filename,
  producer: v.optional(Producer),
  limit: v.optional(digits(1, limits.page), limits.searchPage),
  cursor: v.optional(v.string()),
});
export type SearchQuery = v.InferOutput<typeof SearchQuery>;

export const ChangesQuery = v.object({ after: v.optional(v.string()), limit: Limit });
export type ChangesQuery = v.InferOutput<typeof ChangesQuery>;

export const StatsQuery = v.object({
  from: v.optional(queryDate),
  to: v.optional(queryDate),
  interval: v.optional(
    v.pipe(duration(1000, limits.statsKeptMs), v.multipleOf(1000, 'must be a whole number of seconds')),
    '1m',
  ),
  producer: v.optional(Producer),
  consumer: v.optional(Producer),
  by: v.optional(v.picklist(['producer', 'consumer'], 'must be producer or consumer')),
  top: v.optional(digits(1, limits.page), 10),
});
export type StatsQuery = v.InferOutput<typeof StatsQuery>;

/** The path of the Java system's statistics routes. */
export const JavaStatsPath = v.object({ from: queryDate, to: queryDate, minutes: digits(1, 10 * 366 * 24 * 60) });

const Names = v.optional(
  v.pipe(
    v.string(),
    v.transform((text) => text.split(',').flatMap((name) => name.trim() || [])),
  ),
);

export const JavaTotalQuery = v.object({ filterProducers: Names });
export const JavaDetailedQuery = v.object({ filterProducers: Names, filterConsumers: Names });
export type JavaStatsQuery = v.InferOutput<typeof JavaStatsPath> & v.InferOutput<typeof JavaDetailedQuery>;

export const ProgressQuery = v.object({
  ids: v.pipe(
    v.optional(v.string(), ''),
    v.transform((text) => text.split(',').filter(Boolean)),
    v.maxLength(limits.listedProblems, `must name at most ${limits.listedProblems} files`),
    v.array(FileId),
  ),
});

const Count = digits(1, limits.copies);
const Copies = v.optional(v.union([v.literal('majority'), Count], `must be "majority" or 1 to ${limits.copies}`));

export const IngestQuery = v.object({ copies: Copies, atLeast: v.optional(Count) });

export const WholeFileQuery = v.object({
  filename: Filename,
  producer: Producer,
  timestamp: v.optional(queryTimestamp),
  mtime: v.optional(queryMtime),
  copies: Copies,
});

export const RunsQuery = v.object({
  producer: v.optional(Producer),
  name: v.optional(RunName),
  prefix: v.optional(Filename),
  since: v.optional(queryDate),
  state: v.optional(RunState),
  ...PageQuery.entries,
});
export type RunsQuery = v.InferOutput<typeof RunsQuery>;

export const CloseRunQuery = v.object({ producer: Producer, name: RunName, copies: Copies });

// The Java system's consumers have freer names than our nodes.
export const Sender = v.object({ from: Producer, storeId: v.optional(StoreId) });
export type Sender = v.InferOutput<typeof Sender>;
