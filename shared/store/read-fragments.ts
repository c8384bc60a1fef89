import type { Filter, Hint } from 'mongodb';
import { groupBy } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { unlessAway } from '../blobs/watched-place.ts';
import { headerBytesOf } from '../protocol/batch.ts';
import { headOf } from '../protocol/file.ts';
import { crcMatches, type Fragment, type Part, unpackIfIntact } from '../protocol/fragment.ts';
import type { Cut, Want } from '../protocol/mesh-service.ts';
import { withBytes } from './bytes.ts';
import { core } from './collections.ts';
import { markDamaged, markMended } from './damage.ts';
import type { FragmentDoc } from './documents.ts';
import { findFiles, layoutOf, manifestOf } from './file-docs.ts';
import { fileIdIn, fragmentKey, indexIn, keysBetween, keysOfFiles } from './keys.ts';
import { idIndex, pendingIndex } from './setup.ts';
import { isFresh, type Store } from './store.ts';

interface Selection {
  filter: Filter<FragmentDoc>;
  hint?: Hint;
  maxCount?: number;
  maxBytes?: number;
  /** Records fetched at once. Those beyond `maxBytes` are read for nothing, with their inline bytes. */
  batchSize?: number;
}

/** The first records in key order, as many as make one batch. `full` says that there may be more. */
async function findRecords(
  store: Store,
  { filter, hint = idIndex, maxCount = limits.page, maxBytes = limits.batchBytes, batchSize }: Selection,
): Promise<{ records: FragmentDoc[]; full: boolean }> {
  const records: FragmentDoc[] = [];
  let stored = 0;
  let plain = 0;
  const options = { sort: { _id: 1 }, hint, limit: maxCount, batchSize } as const;
  for await (const record of store[core].fragments.find(filter, options)) {
    stored += record.length;
    plain += record.size;
    if (records.length > 0 && (stored > maxBytes || plain > 4 * maxBytes)) return { records, full: true };
    records.push(record);
  }
  return { records, full: records.length === maxCount };
}

/** The first of these fragments that make one batch, unchecked. */
export async function readFragments(
  store: Store,
  id: string,
  first: number,
  last: number,
  size?: Pick<Selection, 'maxBytes' | 'batchSize'>,
): Promise<Fragment[]> {
  return withBytes(
    store,
    (await findRecords(store, { filter: { _id: keysBetween(id, first, last) }, ...size })).records,
  );
}

/** The only fragment of each of these small files, unchecked. */
export async function readSoleFragments(store: Store, ids: string[]): Promise<Map<string, Fragment[]>> {
  const filter = { _id: { $in: ids.map((id) => fragmentKey(id, 1)) } };
  const records = await store[core].fragments.find(filter, { batchSize: ids.length + 1 }).toArray();
  const fragments = await withBytes(store, records);
  return new Map(records.map(({ _id }, i) => [fileIdIn(_id), fragments.slice(i, i + 1)]));
}

export interface Outgoing {
  parts: Part[];
  /** Keys that were selected but cannot be sent: damaged, or of a deleted file. */
  unusable: string[];
  /** The last key looked at, if the selection may hold more. */
  cut: string | undefined;
}

/** One batch for a peer. Damage that shows on the way is marked. A whole file's manifest rides on its last fragment. */
export async function loadParts(store: Store, selection: Selection): Promise<Outgoing> {
  let { records, full } = await findRecords(store, selection);
  const files = await findFiles(store, [...new Set(records.map((record) => fileIdIn(record._id)))]);
  const read = await withBytes(store, records);
  const rows = records.map(({ _id, creationDate }, i) => ({ key: _id, creationDate, fragment: read[i] as Fragment }));
  const outgoing: Outgoing = { parts: [], unusable: [], cut: undefined };
  let headerBytes = 0;
  let last: string | undefined;
  for (const [id, group] of groupBy(rows, ({ key }) => fileIdIn(key))) {
    if (headerBytes > limits.batchHeaderBytes / 4 || outgoing.parts.length === limits.page) {
      full = true;
      break;
    }
    last = group.at(-1)?.key;
    const file = files.get(id);
    // A new file's record follows its fragments.
    if (!file && isFresh(store, group[0].creationDate)) continue;
    const live = file && file.state !== 'deleted' ? group.filter(({ fragment }) => fragment.index <= file.total) : [];
    const intact = new Set(live.filter(({ fragment }) => crcMatches(id, fragment)));
    const damaged = live.filter((row) => !intact.has(row)).map(({ fragment }) => fragment.index);
    outgoing.unusable.push(...group.filter((row) => !intact.has(row)).map(({ key }) => key));
    if (damaged.length > 0) await markDamaged(store, id, damaged);
    if (!file || intact.size === 0) continue;
    const whole = file.state === 'complete' && damaged.length === 0 && live.at(-1)?.fragment.index === file.total;
    const manifest = whole ? manifestOf(file) : undefined;
    const fragments = [...intact].map((row) => row.fragment);
    outgoing.parts.push({ id, head: headOf(file), fragments, manifest, restored: file.restored });
    headerBytes += headerBytesOf(file);
  }
  return { ...outgoing, cut: full ? last : undefined };
}

/** One batch of the fragments that producers gave to this node, and that the peer has yet to be sent. */
export async function loadBacklog(store: Store, peer: string, maxCount: number, maxBytes: number): Promise<Outgoing> {
  const filter = { pending: peer, notBefore: { $not: { $gt: store.now } } };
  const selection = { filter, hint: pendingIndex, maxCount, maxBytes };
  // What is in MongoDB need not wait behind a folder or a bucket that is away.
  const inMongo = { ...selection, filter: { ...filter, blob: { $exists: false } } };
  return (await unlessAway(loadParts(store, selection))) ?? loadParts(store, inMongo);
}

export function loadRanges(store: Store, wants: Omit<Want, 'digest'>[], maxBytes?: number): Promise<Outgoing> {
  const spans = wants.map(({ id, first, last }) => keysBetween(id, first, last));
  const singles = spans.filter((span) => span.$gte === span.$lte).map((span) => span.$gte);
  const longer = spans.filter((span) => span.$gte !== span.$lte).map((_id) => ({ _id }));
  return loadParts(store, { filter: { $or: [{ _id: { $in: singles } }, ...longer] }, maxBytes });
}

/** One batch of what a peer wants, of the files that this store may give it. */
export async function loadWanted(store: Store, wants: Want[], maxBytes?: number): Promise<{ parts: Part[]; cut: Cut }> {
  const files = await findFiles(store, [...new Set(wants.map((want) => want.id))]);
  const granted = wants.filter(({ id, digest }) => {
    const file = files.get(id);
    return file && (digest === null || digest === layoutOf(file)?.digest);
  });
  const { parts, cut } = await loadRanges(store, granted, maxBytes);
  return { parts, cut: cut ? { id: fileIdIn(cut), index: indexIn(cut) } : null };
}

/** Reads the file until it meets fragments that fail their CRC, and returns their indexes. */
export async function findDamage(store: Store, id: string, total: number): Promise<number[]> {
  for (let first = 1; ; ) {
    const fragments = await readFragments(store, id, first, total);
    const damaged = fragments.filter((fragment) => !crcMatches(id, fragment)).map(({ index }) => index);
    if (damaged.length > 0 || fragments.length === 0) return damaged;
    first = (fragments.at(-1)?.index ?? total) + 1;
  }
}

/** Takes the mark off those damaged fragments that are intact again, as when their blob was put back from a backup. */
export async function recheckDamaged(store: Store, id: string): Promise<void> {
  const intact: number[] = [];
  for (const index of (await findFiles(store, [id])).get(id)?.damaged ?? []) {
    const [fragment] = await readFragments(store, id, index, index);
    if (fragment && unpackIfIntact(id, fragment)) intact.push(index);
  }
  if (intact.length > 0) await markMended(store, id, intact);
}

/** Those of the files that have a fragment in the backlog for this peer. */
export async function inBacklog(store: Store, peer: string, ids: string[]): Promise<Set<string>> {
  const found = new Set<string>();
  for (let rest = ids; rest.length > 0; rest = rest.filter((id) => !found.has(id))) {
    const options = { hint: pendingIndex, limit: limits.page, projection: { _id: 1 } };
    const records = await store[core].fragments.find({ pending: peer, _id: keysOfFiles(rest) }, options).toArray();
    for (const { _id } of records) found.add(fileIdIn(_id));
    if (records.length < limits.page) break;
  }
  return found;
}

/** How many fragments have yet to be sent to any of these peers. */
export async function backlogFor(store: Store, names: string[], limit?: number): Promise<number> {
  return names.length > 0
    ? store[core].fragments.countDocuments({ pending: { $in: names } }, { hint: pendingIndex, limit })
    : 0;
}

/** One page of a file's records, without their bytes. */
export function listRecords(store: Store, id: string, after: number, limit: number): Promise<FragmentDoc[]> {
  const filter = { _id: keysBetween(id, after + 1, limits.fileFragments) };
  return store[core].fragments.find(filter, { sort: { _id: 1 }, limit, projection: { data: 0 } }).toArray();
}

export async function listChecksums(
  store: Store,
  id: string,
  after: number,
): Promise<{ index: number; checksum: string }[]> {
  const records = await listRecords(store, id, after, limits.page);
  return records.map(({ _id, checksum }) => ({ index: indexIn(_id), checksum }));
}
