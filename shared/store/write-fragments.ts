import { limits } from '../base/limits.ts';
import { insertNew } from '../base/mongo-insert.ts';
import { unlessAway } from '../blobs/watched-place.ts';
import { type Fragment, isWhole, type Part, unpackIfIntact } from '../protocol/fragment.ts';
import type { Holder } from '../protocol/reply.ts';
import type { KeyedFragment } from './bytes.ts';
import { blobNameOf, countBytes, removeReplaced, withBytes, writeBytes } from './bytes.ts';
import { core } from './collections.ts';
import type { BlobRef, FragmentDoc } from './documents.ts';
import { blobKey, fragmentKey } from './keys.ts';
import { mongoBlobs, openTarget } from './places.ts';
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

export interface Write extends KeyedFragment {
  part: Part;
  /** Where this write has put the bytes, unless that is MongoDB. */
  blob?: BlobRef;
  result: 'new' | 'same' | 'replaced' | 'refused';
}

function isInline(fragment: Fragment): boolean {
  return fragment.data.length <= limits.inlineBytes;
}

export function needsBlobs({ fragments }: Part): boolean {
  return !fragments.every(isInline);
}

function contentOf({ fragment, blob }: Write): Omit<FragmentDoc, '_id' | 'creationDate'> {
  const { size, checksum, codec, crc, data } = fragment;
  return { size, checksum, codec, crc, length: data.length, data: isInline(fragment) ? data : undefined, blob };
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
  const place = large.length > 0 ? await openTarget(store, store.hotTarget) : undefined;
  const refs = place && (await writeBytes(store, place, large));
  const records = writes.map((write) => {
    write.blob = refs?.get(write.fragment);
    return {
      _id: write.key,
      ...contentOf(write),
      creationDate: store.now,
      ...bookkeepingOf(store, write.part, origin),
    };
  });
  // A crash before this leaves bytes that no record names, which are collected later.
  const taken = await insertNew(store[core].fragments, records);
  const repeats = writes.filter((_, position) => taken.has(position));
  for (const write of repeats) write.result = 'same';
  if (repeats.length > 0) await compareWithStored(store, repeats, origin.trusted);
  const unused = repeats.flatMap(({ blob, result }) => (blob && result !== 'replaced' ? [blob] : []));
  await removeReplaced(store, unused);
  const kept = records.filter((_, i) => writes[i]?.result === 'new' || writes[i]?.result === 'replaced');
  await countBytes(store, kept, 1);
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
  const replaced: FragmentDoc[] = [];
  for (const write of writes) {
    const { part, fragment, key } = write;
    const record = records.get(key);
    const twin = record && isSameFragment(record, fragment) ? stored.get(key) : undefined;
    const damaged = twin && !unpackIfIntact(part.id, twin);
    const differs = twin?.checksum !== fragment.checksum;
    let kept: Pick<Fragment, 'checksum' | 'crc'> | undefined = record;
    if (record && differs && !damaged && !trusted?.has(part.id)) write.result = 'refused';
    else if (differs || damaged) {
      await replace(store, write);
      if (record) replaced.push(record);
      kept = fragment;
    }
    const keys = [fragment, record].flatMap((content) => (content ? [blobKey(key, content)] : []));
    unused.push(...keys.filter((candidate) => !kept || candidate !== blobKey(key, kept)));
  }
  if (unused.length > 0) await mongoBlobs(store).remove(unused);
  await countBytes(store, replaced, -1);
  await unlessAway(removeReplaced(store, replaced.filter(({ data }) => !data).map(blobNameOf)));
}

/** Points the record at the bytes of this write. It may have been collected a moment ago, as a crash's orphan. */
async function replace(store: Store, write: Write): Promise<void> {
  const $set = contentOf(write);
  const $unset = { ...(!$set.data && { data: 1 as const }), ...(!$set.blob && { blob: 1 as const }) };
  const update = { $set, $unset, $setOnInsert: { creationDate: store.now } };
  await store[core].fragments.updateOne({ _id: write.key }, update, { upsert: true });
  write.result = 'replaced';
}
