import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { epochMs, integer, section } from '../base/values.ts';
import { Expiry } from './access-keys.ts';
import { ByteCount, FileId, Filename, Producer } from './file.ts';
import { FileInfo } from './listings.ts';
import { KeyScope } from './scope.ts';

/** A place in a listing: behind all of a name, or behind its version with this time and id. */
export const NamePosition = v.union([v.strictTuple([v.string()]), v.strictTuple([v.string(), epochMs, FileId])]);
export type NamePosition = v.InferOutput<typeof NamePosition>;

/** Which stored names a store is asked for. It answers in the order of their UTF-8 bytes, and versions newest first. */
export const NameSearch = v.object({
  /** Without one, the rows are the producers. */
  producer: v.optional(Producer),
  /** Only these, in place of a prefix. */
  filenames: v.optional(v.pipe(v.array(Filename), v.maxLength(limits.page))),
  prefix: v.optional(v.string()),
  /** Names that have this behind the prefix give one row, which ends with it. */
  delimiter: v.optional(v.string()),
  within: v.optional(KeyScope),
  /** Every version, and not only the newest. */
  versions: v.optional(v.boolean()),
  after: v.optional(NamePosition),
  limit: integer(1, limits.page + 1),
});
export type NameSearch = v.InferOutput<typeof NameSearch>;

/** A folder or a producer has no `file`, and its `id` is that of some file in it. */
export const NameRow = v.object({ name: v.string(), id: FileId, file: v.nullable(FileInfo) });
export type NameRow = v.InferOutput<typeof NameRow>;

export function positionOfRow({ name, file }: Omit<NameRow, 'id'>): NamePosition {
  return file ? [name, Date.parse(file.timestamp), file.id] : [name];
}

/** The order of rows. JavaScript's own order of strings differs from MongoDB's and S3's above U+FFFF. */
export function comparePositions(
  [a, timeA = -1, idA = '']: NamePosition,
  [b, timeB = -1, idB = '']: NamePosition,
): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b)) || timeB - timeA || idB.localeCompare(idA);
}

/** A URL cannot have such a part: every client would take it out. */
export function hasDotPart(path: string): boolean {
  return /(^|\/)\.\.?(\/|$)/.test(path);
}

export const TreePage = v.object({
  /** Their own names, without a `/`. */
  folders: v.array(v.string()),
  /** The newest version of each. */
  files: v.array(v.object({ name: v.string(), ...FileInfo.entries })),
  next: v.nullable(v.string()),
});
export type TreePage = v.InferOutput<typeof TreePage>;

export const VersionsPage = v.object({ files: v.array(FileInfo), next: v.nullable(v.string()) });
export type VersionsPage = v.InferOutput<typeof VersionsPage>;

/** What an archive would hold. `renamed` counts the files that have another name in it. */
export const ArchiveSummary = v.object({ name: v.string(), files: ByteCount, size: ByteCount, renamed: ByteCount });
export type ArchiveSummary = v.InferOutput<typeof ArchiveSummary>;

/** The body of POST /links. */
export const LinkRequest = v.pipe(
  section({ file: v.optional(FileId), run: v.optional(FileId), expires: v.optional(Expiry, '7d') }),
  v.check(({ file, run }) => !file !== !run, 'must have either file or run'),
);

export const NewLink = v.object({
  /** It goes behind the URL of any node, or of the gateway. */
  path: v.string(),
  expiresAt: v.string(),
});
