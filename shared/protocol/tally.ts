import type { Amounts, Usage, UsageRow } from './usage.ts';

// Apart from the schemas, which need Node, since the console adds up too.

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
