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

export function nothing(): Amounts {
  return {
    stored: { files: 0, bytes: 0 },
    unfinished: { files: 0, bytes: 0, unsized: 0 },
    trash: { files: 0, bytes: 0 },
  };
}

function sum(a: Amounts, b: Amounts): Amounts {
  return {
    stored: { files: a.stored.files + b.stored.files, bytes: a.stored.bytes + b.stored.bytes },
    trash: { files: a.trash.files + b.trash.files, bytes: a.trash.bytes + b.trash.bytes },
    unfinished: {
      files: a.unfinished.files + b.unfinished.files,
      bytes: a.unfinished.bytes + b.unfinished.bytes,
      unsized: a.unfinished.unsized + b.unfinished.unsized,
    },
  };
}

/** Adds up rows by their name. */
export class Tally {
  readonly #byName = new Map<string, Amounts>();

  /** How many rows there would be with these. */
  sizeWith(rows: UsageRow[]): number {
    return this.#byName.size + new Set(rows.map(({ name }) => name).filter((name) => !this.#byName.has(name))).size;
  }

  add(rows: UsageRow[]): void {
    for (const row of rows) this.#byName.set(row.name, sum(this.#byName.get(row.name) ?? nothing(), row));
  }

  /** The rows are in order of name. */
  result(): Pick<Usage, 'rows' | 'total'> {
    const rows = [...this.#byName].map(([name, amounts]) => ({ name, ...amounts }));
    return {
      rows: rows.sort((a, b) => (a.name < b.name ? -1 : 1)),
      total: rows.reduce<Amounts>(sum, nothing()),
    };
  }
}
