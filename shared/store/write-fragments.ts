import { limits } from '../base/limits.ts';
import { type Fragment, isWhole, type Part, unpackIfIntact } from '../protocol/fragment.ts';
import type { Holder } from '../protocol/reply.ts';
import { core } from './collections.ts';
import type { FragmentDoc } from './documents.ts';
import { insertNew } from './insert.ts';
import { blobKey, fragmentKey } from './keys.ts';
import { withBytes } from './read-fragments.ts';
import { peerNames, type Store } from './store.ts';

/** Where fragments come from: a peer, or else a producer. */
export interface Origin {
  syncedFromConsumer?: string;
  /** The sending peer. It sends a manifest only for a file that it holds whole. */
  holder?: Holder;
  /** Files whose fragments come from a store that completed them with our manifest's digest. They replace any others. */
  trusted?: Set<string>;
  /** The peers that this request will forward to first, and how long ticks should leave that to it. */
  forwarding?: { peers: string[]; until: Date };
}

export interface Write {
  part: Part;
  fragment: Fragment;
  key: string;
  result: 'new' | 'same' | 'replaced' | 'refused';
}

function isInline(fragment: Fragment): boolean {
  return fragment.data.length <= limits.inlineBytes;
}

function contentOf(fragment: Fragment): Omit<FragmentDoc, '_id' | 'creationDate'> {
  const { size, checksum, codec, crc, data } = fragment;
  return { size, checksum, codec, crc, length: data.length, data: isInline(fragment) ? data : undefined };
}

function bookkeepingOf(store: Store, part: Part, { syncedFromConsumer, forwarding }: Origin): Partial<FragmentDoc> {
  if (syncedFromConsumer !== undefined) return { syncedFromConsumer };
  if (!isWhole(part)) return { pending: peerNames(store), notBefore: forwarding?.until };
  // This spares each small file an update. After a crash, the file's own record has a tick tell those peers of it.
  return { pending: peerNames(store).filter((name) => !forwarding?.peers.includes(name)) };
}

/**
 * Always inserts, and looks only at what was there already: a lookup first could see a write that is not in the
 * journal yet.
 */
export async function writeFragments(store: Store, parts: Part[], origin: Origin): Promise<Write[]> {
  const writes = parts.flatMap((part) =>
    part.fragments.map(
      (fragment): Write => ({ part, fragment, key: fragmentKey(part.id, fragment.index), result: 'new' }),
    ),
  );
  const large = writes.filter(({ fragment }) => !isInline(fragment));
  const blobs = large.map(({ key, fragment }) => ({ _id: blobKey(key, fragment), data: fragment.data }));
  const records = writes.map(({ part, key, fragment }) => {
    return { _id: key, ...contentOf(fragment), creationDate: store.now, ...bookkeepingOf(store, part, origin) };
  });
  // A crash between these two leaves bytes without a record, which the sender's next try adopts.
  const oldBlobs = await insertNew(store[core].blobs, blobs);
  const oldRecords = await insertNew(store[core].fragments, records);
  const repeats = writes.filter((_, position) => oldRecords.has(position));
  for (const write of repeats) write.result = 'same';
  const doubtful = new Set([...repeats, ...large.filter((_, position) => oldBlobs.has(position))]);
  if (doubtful.size > 0) await compareWithStored(store, [...doubtful], origin.trusted);
  return writes;
}

/** Either field may be the one that is damaged. */
function isSameFragment(record: FragmentDoc, fragment: Fragment): boolean {
  return record.checksum === fragment.checksum || record.crc === fragment.crc;
}

async function compareWithStored(store: Store, writes: Write[], trusted?: Set<string>): Promise<void> {
  const found = await store[core].fragments.find({ _id: { $in: writes.map((write) => write.key) } }).toArray();
  const records = new Map(found.map((record) => [record._id, record]));
  const equal = writes.flatMap(({ key, fragment }) => {
    const record = records.get(key);
    return record && isSameFragment(record, fragment) ? [record] : [];
  });
  const stored = new Map((await withBytes(store, equal)).map((fragment, i) => [equal[i]?._id, fragment]));
  const unused: string[] = [];
  for (const write of writes) {
    const { part, fragment, key } = write;
    const record = records.get(key);
    const twin = record && isSameFragment(record, fragment) ? stored.get(key) : undefined;
    const damaged = twin && !unpackIfIntact(part.id, twin);
    const differs = twin?.checksum !== fragment.checksum;
    let kept: Pick<Fragment, 'checksum' | 'crc'> | undefined = record;
    if (differs && !damaged && !trusted?.has(part.id)) write.result = 'refused';
    else if (differs || damaged) {
      await replace(store, write);
      kept = fragment;
    }
    const keys = [fragment, record].flatMap((content) => (content ? [blobKey(key, content)] : []));
    unused.push(...keys.filter((candidate) => !kept || candidate !== blobKey(key, kept)));
  }
  if (unused.length > 0) await store[core].blobs.deleteMany({ _id: { $in: unused } }, store.lazily);
}

async function replace(store: Store, write: Write): Promise<void> {
  const { key, fragment } = write;
  const inline = isInline(fragment);
  if (!inline)
    await store[core].blobs.replaceOne({ _id: blobKey(key, fragment) }, { data: fragment.data }, { upsert: true });
  await store[core].fragments.updateOne(
    { _id: key },
    { $set: contentOf(fragment), $unset: inline ? {} : { data: true } },
  );
  if (write.result !== 'new') write.result = 'replaced';
}
