import { groupBy, idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { unlessAway } from '../blobs/watched-place.ts';
import { fileId, headOf, sha256 } from '../protocol/file.ts';
import type { Entry, Marks, Row } from '../protocol/mesh-service.ts';
import { core } from './collections.ts';
import { completeFiles } from './complete.ts';
import type { FileDoc } from './documents.ts';
import { contradiction, type FileMap, findFiles, manifestOf, openFiles } from './file-docs.ts';
import { recordConflicts, recordElsewhere, recordNews } from './holders.ts';
import { pendingIndex, plainFiles } from './setup.ts';
import { isFresh, type Peer, type Store } from './store.ts';
import { writeTombstones } from './tombstones.ts';
import { addMarks, markLetters, marksOf } from './trash.ts';

type Line = Pick<FileDoc, '_id' | 'state' | 'at' | 'manifest' | 'holders' | 'pending' | keyof Marks>;

function digestIfComplete({ state, manifest }: Line): string | null {
  return state === 'complete' ? (manifest?.digest ?? null) : null;
}

/** Up to a page of the catalogue, in order of id, for a comparison with `peer`. */
export async function readRows(
  store: Store,
  after: string,
  through: string | null,
  { peer, marks: withMarks, runs }: { peer?: string; marks?: boolean; runs?: boolean },
): Promise<(Row & { holders: string[] })[]> {
  const marks = { 'deletedBy.at': 1, purged: 1, restoredAs: 1, restored: 1 };
  const projection = { state: 1, at: 1, 'manifest.digest': 1, holders: 1, pending: 1, ...marks };
  const options = { sort: { _id: 1 }, limit: limits.cataloguePage, batchSize: limits.page, projection } as const;
  const lines: Line[] = await store[core].files
    .find({ _id: { $gt: after, $lte: through ?? undefined }, ...(!runs && plainFiles) }, options)
    .toArray();
  return lines.map((line) => {
    const { _id: id, state, at, holders = [] } = line;
    const fresh = isFresh(store, at);
    const announcing = fresh && state === 'complete' && line.pending?.includes(peer ?? '');
    const marks = (withMarks && markLetters(line)) || undefined;
    return { id, state, digest: digestIfComplete(line), fresh, announcing, marks, holders };
  });
}

export function rowText({ id, state, digest, marks }: Row): string {
  return `${id} ${state} ${digest}${marks ? ` ${marks}` : ''}\n`;
}

export function digestOfRows(rows: Row[]): string {
  return sha256(rows.map(rowText).join(''));
}

function entryOf(file: FileDoc): Entry {
  const entry: Entry = {
    head: headOf(file),
    state: file.state,
    digest: digestIfComplete(file),
    manifest: manifestOf(file),
  };
  if (file.state === 'receiving' && !file.storedAt) entry.unfinished = true;
  if (file.state !== 'deleted' && !file.restored) return entry;
  return { ...entry, marks: marksOf(file), keptUntil: file.keptUntil?.getTime() };
}

/** Of one page of the files whose latest change the peer has yet to hear of. */
export async function readUntold(store: Store, peer: string): Promise<{ id: string; complete: boolean; at: Date }[]> {
  const beingForwarded = { state: 'complete', notBefore: { $gt: store.now } } as const;
  // Two nodes that have the same news for each other start at opposite ends, and so tell each piece once.
  const sort = { _id: store.name < peer ? 1 : -1 } as const;
  const options = {
    sort,
    hint: pendingIndex,
    limit: limits.cataloguePage,
    batchSize: limits.page,
    projection: { state: 1, at: 1 },
  };
  const files = await store[core].files.find({ pending: peer, $nor: [beingForwarded] }, options).toArray();
  return files.map(({ _id: id, state, at }) => ({ id, complete: state === 'complete', at }));
}

/** Our side of an exchange. `sent` goes to `merge`, with the peer's reply. */
export async function readEntries(store: Store, ids: string[]): Promise<{ entries: Entry[]; sent: FileMap }> {
  const sent = await findFiles(store, ids);
  return { entries: [...sent.values()].map(entryOf), sent };
}

/** Notes that a peer has heard the state that these records show. */
async function recordTold(store: Store, files: FileDoc[], peer: string): Promise<void> {
  const untold = files.filter((file) => file.pending?.includes(peer));
  for (const [state, group] of groupBy(untold, (file) => file.state))
    await recordNews(
      store,
      group.map((file) => file._id),
      state,
      { told: [peer] },
    );
}

type PeerEntry = Entry & { id: string };

/** A bare file has no manifest to contradict, so once it is complete its digest decides. */
function mayBeSame(file: FileDoc, entry: PeerEntry): boolean {
  const digest = file.bare && digestIfComplete(file);
  return !contradiction(file, entry) && (!digest || digest === entry.digest);
}

/** Where a peer has completed a file that we have begun with another manifest, we take the peer's. */
async function yieldToComplete(store: Store, files: FileMap, peerEntries: PeerEntry[]): Promise<string[]> {
  const losing = peerEntries.filter((entry) => {
    const file = files.get(entry.id);
    return (
      entry.digest && entry.manifest && file?.state === 'receiving' && !file.storedAt && contradiction(file, entry)
    );
  });
  for (const { id, head, manifest } of losing) {
    await store[core].files.updateOne(
      { _id: id, state: 'receiving', storedAt: { $exists: false } },
      {
        $set: { total: head.total, bare: false, manifest },
        $unset: { mismatch: 1, present: 1, damaged: 1, restored: 1 },
      },
    );
  }
  return idsOf(losing);
}

/**
 * Notes for each file whether the peer holds it, and whether its bytes differ from ours. `heard` are our records as
 * the peer was shown them. Returns the ids whose holders have changed.
 */
async function learn(
  store: Store,
  files: FileMap,
  ids: string[],
  peerEntries: PeerEntry[],
  peer: Peer,
  heard: FileMap,
): Promise<string[]> {
  const theirs = new Map(peerEntries.map((entry) => [entry.id, entry]));
  const news = { holding: [], lacking: [], differing: [], agreeing: [], elsewhere: [], gone: [] } as Record<
    'holding' | 'lacking' | 'differing' | 'agreeing' | 'elsewhere' | 'gone',
    string[]
  >;
  const storeId = peer.storeId ?? '';
  for (const id of ids) {
    const file = files.get(id);
    const entry = theirs.get(id);
    if (!file || file.state === 'deleted') continue;
    const ours = digestIfComplete(file);
    const agrees = ours !== null && ours === entry?.digest;
    const differs =
      entry && entry.state !== 'deleted' && (contradiction(file, entry) || (ours && entry.digest && !agrees));
    const listed = file.holders?.includes(storeId);
    if (agrees && !listed && storeId !== store.storeId) news.holding.push(id);
    if (ours && !agrees && listed) news.lacking.push(id);
    if (!file.storedAt && entry?.digest && !listed) news.elsewhere.push(id);
    if (!file.storedAt && (!entry || entry.state === 'deleted' || entry.unfinished) && listed) news.gone.push(id);
    if (differs && !file.conflicts?.includes(peer.name)) news.differing.push(id);
    if (agrees && file.conflicts?.includes(peer.name)) news.agreeing.push(id);
  }
  // The usual case, a file that both have completed, takes one write and not two.
  const mutual = new Set(news.holding.filter((id) => heard.get(id)?.state === 'complete'));
  const onlyHolding = news.holding.filter((id) => !mutual.has(id));
  const onlyTold = [...heard.values()].filter((file) => !mutual.has(file._id));
  await recordNews(store, [...mutual], 'complete', { holding: [storeId], told: [peer.name] });
  await recordNews(store, onlyHolding, 'complete', { holding: [storeId] });
  await recordTold(store, onlyTold, peer.name);
  await recordNews(store, news.lacking, 'complete', { lacking: [storeId] });
  await recordElsewhere(store, news.elsewhere, storeId, true);
  await recordElsewhere(store, news.gone, storeId, false);
  await recordConflicts(store, news.differing, peer.name, true);
  await recordConflicts(store, news.agreeing, peer.name, false);
  return [...news.holding, ...news.lacking];
}

/**
 * Takes in what a peer says about `ids`. An id without an entry is one that the peer does not know. Tombstones are
 * copied, and files that are new here get a record, whose bytes a tick then fetches.
 *
 * The side that called passes the records that it has `sent`. The side that answers replies with the returned entries.
 * Either way, those are then noted as told to the peer.
 */
export async function merge(
  store: Store,
  peer: Peer | undefined,
  ids: string[],
  entries: Entry[],
  sent?: FileMap,
): Promise<{ entries: Entry[]; changed: string[] }> {
  const peerEntries = entries.map((entry) => ({ ...entry, id: fileId(entry.head) }));
  const files = new Map(sent ?? (await findFiles(store, ids)));
  const live = peerEntries.filter((entry) => entry.state !== 'deleted' && files.get(entry.id)?.state !== 'deleted');
  const dead = peerEntries.filter((entry) => entry.state === 'deleted' && files.get(entry.id)?.state !== 'deleted');
  const news = live.filter(({ id, manifest }) => !files.has(id) || (manifest && !files.get(id)?.manifest));
  const changed = [...(store.noDelete ? [] : dead), ...news].map((entry) => entry.id);

  await writeTombstones(
    store,
    dead.map(({ head, marks }) => ({ head, deletedBy: marks?.deletedBy })),
  );
  const known = new Set(files.keys());
  const yielded = await yieldToComplete(store, files, live);
  changed.push(...yielded);
  const holders = peer?.storeId ? [peer.storeId] : undefined;
  const opening = news.map((entry) => ({
    ...entry,
    holders: entry.digest ? holders : undefined,
    restored: entry.marks?.restored,
  }));
  await openFiles(store, opening, files);
  for (const [id, file] of await findFiles(store, [...yielded, ...dead.map((entry) => entry.id)])) files.set(id, file);
  const marked = peerEntries.flatMap((entry) => {
    const file = files.get(entry.id);
    const applies = file && (file.state === 'deleted' || (entry.marks && mayBeSame(file, entry)));
    return applies ? [{ ...entry, peer: peer?.name }] : [];
  });
  changed.push(...(await addMarks(store, files, marked)));

  // The fragments of these may all be here, waiting for the manifest that has just come.
  const waiting = changed
    .flatMap((id) => (known.has(id) && files.get(id)) || [])
    .filter((file) => file.state === 'receiving');
  const standings = await unlessAway(completeFiles(store, waiting, { thorough: () => false }));
  for (const [id, { file }] of standings ?? []) files.set(id, file);
  if (peer) changed.push(...(await learn(store, files, ids, peerEntries, peer, sent ?? files)));
  return { entries: [...files.values()].map(entryOf), changed: [...new Set(changed)] };
}
