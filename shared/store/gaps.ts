import { limits } from '../base/limits.ts';
import { Digest } from '../protocol/file.ts';
import type { Part } from '../protocol/fragment.ts';
import type { Layout } from '../protocol/listings.ts';
import { indexesIn, type Range, rangesOf } from '../protocol/ranges.ts';
import type { Located } from './bytes.ts';
import { backedByBytes, locatedFields } from './bytes.ts';
import { core } from './collections.ts';
import type { FileDoc, FragmentDoc } from './documents.ts';
import { fragmentKey, indexIn, keysBetween } from './keys.ts';
import type { Store } from './store.ts';

/** What a store has of one file: a layout if no fragment is missing. */
export interface Gaps {
  missing: Range[];
  layout?: Layout;
}

type Summary = Located & Pick<FragmentDoc, 'size'>;
const projection = { ...locatedFields, size: 1 };

/** Files of up to this many fragments are looked up together, in one query. */
export const fewFragments = 16;

/** Takes a file's fragments in order of index, and keeps only their sums and their gaps. */
class Tally {
  readonly missing: Range[] = [];
  #last: number;
  readonly #total: number;
  readonly #fromStart: boolean;
  readonly #digest = new Digest();
  #size = 0;
  #stride: number | null | undefined;

  constructor(total: number, after = 0) {
    this.#total = total;
    this.#last = after;
    this.#fromStart = after === 0;
  }

  add(index: number, { size, checksum }: Pick<Summary, 'size' | 'checksum'>): void {
    if (index > this.#last + 1) this.missing.push([this.#last + 1, index - 1]);
    this.#last = index;
    this.#digest.update(String(checksum));
    this.#size += size;
    if (index < this.#total) this.#stride = this.#stride === undefined || this.#stride === size ? size : null;
  }

  finish(): Gaps {
    if (this.#last < this.#total) this.missing.push([this.#last + 1, this.#total]);
    if (this.missing.length > 0 || !this.#fromStart) return { missing: this.missing.slice(0, limits.missingRanges) };
    return { missing: [], layout: { size: this.#size, digest: this.#digest.digest(), stride: this.#stride || null } };
  }
}

/** What a store would have of the file with this part alone. */
export function gapsOf({ head, fragments }: Part): Gaps {
  const tally = new Tally(head.total);
  for (const fragment of fragments) tally.add(fragment.index, fragment);
  return tally.finish();
}

/** Reads records behind `after`. Past the first gap it looks at `patience` more of them at most. */
async function scan(store: Store, file: FileDoc, after: number, patience: number): Promise<Gaps> {
  const tally = new Tally(file.total, after);
  for (let limit = 64; ; limit = Math.min(limit * 4, limits.page)) {
    const filter = { _id: keysBetween(file._id, after + 1, file.total) };
    const options = { sort: { _id: 1 }, limit, batchSize: limit + 1, projection } as const;
    const records: Summary[] = await store[core].fragments.find(filter, options).toArray();
    for (const record of await backedByBytes(store, records)) tally.add(indexIn(record._id), record);
    const last = records.at(-1);
    if (!last || records.length < limit) return tally.finish();
    after = indexIn(last._id);
    if (tally.missing.length > 0) patience -= limit;
    if (patience < 0 || tally.missing.length >= limits.missingRanges) {
      return { missing: tally.missing.slice(0, limits.missingRanges) };
    }
  }
}

/** Starts behind the fragments already seen, so that a file sent piece by piece is not read again for each piece. */
async function findGapsInLarge(store: Store, file: FileDoc, thorough: boolean): Promise<Gaps> {
  const after = file.storedAt && !file.mismatch ? 0 : (file.present ?? 0);
  const gaps = await scan(store, file, after, thorough ? limits.gapScan : 0);
  const completable = (file.manifest || file.bare) && !file.mismatch;
  if (gaps.layout && completable) return gaps;
  const present = (gaps.missing[0]?.[0] ?? file.total + 1) - 1;
  if (present > after) await store[core].files.updateOne({ _id: file._id }, { $max: { present } }, store.lazily);
  return gaps.missing.length === 0 && completable ? scan(store, file, 0, limits.gapScan) : gaps;
}

/** A file that is not `thorough` is left out, or has only its first gaps named, if it is plainly unfinished. */
export async function findGaps(
  store: Store,
  files: FileDoc[],
  thorough: (file: FileDoc) => boolean,
): Promise<Map<string, Gaps>> {
  const gapsById = new Map<string, Gaps>();
  const probes = files.map((file) => {
    const first = file.total <= fewFragments ? 1 : file.total;
    return { file, keys: [...indexesIn([[first, file.total]])].map((index) => fragmentKey(file._id, index)) };
  });
  const keys = probes.flatMap((probe) => probe.keys);
  if (keys.length === 0) return gapsById;
  const options = { projection, batchSize: keys.length + 1 };
  const found: Summary[] = await store[core].fragments.find({ _id: { $in: keys } }, options).toArray();
  const records = new Map((await backedByBytes(store, found)).map((record) => [record._id, record]));
  for (const { file, keys } of probes) {
    const present = keys.flatMap((key) => records.get(key) ?? []);
    if (file.damaged?.length) gapsById.set(file._id, { missing: rangesOf(file.damaged) });
    else if (file.total <= fewFragments) {
      const tally = new Tally(file.total);
      for (const record of present) tally.add(indexIn(record._id), record);
      gapsById.set(file._id, tally.finish());
    } else if (present.length > 0 || thorough(file)) {
      gapsById.set(file._id, await findGapsInLarge(store, file, thorough(file)));
    }
  }
  return gapsById;
}
