import * as v from 'valibot';
import { ByteCount } from './file.ts';
import { Behind } from './listings.ts';

/** Each version of a name is a file. The bytes are plain sizes, before compression. */
export const Amount = v.object({ files: ByteCount, bytes: ByteCount });

export const Amounts = v.object({
  /** Complete files, and damaged copies. */
  stored: Amount,
  /** `bytes` is what they will have once complete, but for the `unsized` ones, whose manifest has yet to come. */
  unfinished: v.object({ ...Amount.entries, unsized: ByteCount }),
  /** Deleted files whose bytes the node still keeps. */
  trash: Amount,
});
export type Amounts = v.InferOutput<typeof Amounts>;

/** Of a producer, or of a folder with its final slash. The files in no folder below the prefix go by the prefix. */
export const UsageRow = v.object({ name: v.string(), ...Amounts.entries });
export type UsageRow = v.InferOutput<typeof UsageRow>;

/** The reply of /usage. Each page counts other files, so a name can be on several, and they add up. */
export const UsagePage = v.object({
  by: v.picklist(['producer', 'folder']),
  rows: v.array(UsageRow),
  total: Amounts,
  behind: v.nullable(Behind),
  next: v.nullable(v.string()),
});
export type UsagePage = v.InferOutput<typeof UsagePage>;

/** All pages, added up. */
export type Usage = Omit<UsagePage, 'next'>;
