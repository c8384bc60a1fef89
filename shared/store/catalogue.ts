import { groupBy } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { fileId, headOf, sha256 } from '../protocol/file.ts';
import type { Entry, Row } from '../protocol/mesh-service.ts';
import { seal } from './complete.ts';
import type { FileDoc } from './documents.ts';
import { contradiction, type FileMap, findFiles, manifestOf, openFiles } from './file-docs.ts';
import { recordConflicts, recordElsewhere, recordNews } from './holders.ts';
import { isFresh, type Peer, type Store } from './store.ts';
import { bury } from './tombstones.ts';

type Line = Pick<FileDoc, '_id' | 'state' | 'at' | 'manifest' | 'holders' | 'pending'>;

function digestIfComplete({ state, manifest }: Line): string | null {
  return state === 'complete' ? (manifest?.digest ?? null) : null;
}

/** Up to a page of the catalogue, in order of id, for a comparison with `peer`. */
export async function readRows(
  store: Store,
  after: string,
  through: string | null,
  peer?: string,
): Promise<(Row & { holders: string[] })[]> {
  const projection = { state: 1, at: 1, 'manifest.digest': 1, holders: 1, pending: 1 };
  const options = { sort: { _id: 1 }, limit: limits.cataloguePage, batchSize: limits.page, projection } as const;
  const lines: Line[] = await store.files.find({ _id: { $gt: after, $lte: through ?? undefined } }, options).toArray();
  return lines.map((line) => {
    const { _id: id, state, at, holders = [] } = line;
    const fresh = isFresh(store, at);
    const announcing = fresh && state === 'complete' && line.pending?.includes(peer ?? '');
    return { id, state, digest: digestIfComplete(line), fresh, announcing, holders };
  });
}

export function rowText({ id, state, digest }: Row): string {
  return `${id} ${state} ${digest}\n`;
}

export function digestOfRows(rows: Row[]): string {
  return sha256(rows.map(rowText).join(''));
}

export function entryOf(file: FileDoc): Entry {
  return { head: headOf(file), state: file.state, digest: digestIfComplete(file), manifest: manifestOf(file) };
}

/** Notes that a peer has heard the state that these records show. */
async function recordTold(store: Store, files: FileDoc[], peer: string): Promise<void> {
  const untold = files.filter((file) => file.pending?.includes(peer));
  for (const group of groupBy(untold, (file) => file.state).values()) {
    await recordNews(
      store,
      group.map((file) => file._id),
      group[0].state,
      { told: [peer] },
    );
  }
}

type Claim = Entry & { id: string };

/** A manifest that some store has completed beats one that none has. */
async function yieldToComplete(store: Store, files: FileMap, claims: Claim[]): Promise<string[]> {
  const losing = claims.filter((claim) => {
    const file = files.get(claim.id);
    return (
      claim.digest && claim.manifest && file?.state === 'receiving' && !file.storedAt && contradiction(file, claim)
    );
  });
  for (const { id, head, manifest } of losing) {
    await store.files.updateOne(
      { _id: id, state: 'receiving', storedAt: { $exists: false } },
      { $set: { total: head.total, bare: false, manifest }, $unset: { mismatch: 1, present: 1, damaged: 1 } },
    );
  }
  return losing.map((claim) => claim.id);
}

/** Notes who holds what, who disagrees, and that the peer has `heard` our records. Returns the ids of which something new was learnt. */
async function learn(
  store: Store,
  files: FileMap,
  ids: string[],
  claims: Claim[],
  peer: Peer,
  heard: FileMap,
): Promise<string[]> {
  const theirs = new Map(claims.map((claim) => [claim.id, claim]));
  const news = { holding: [], lacking: [], differing: [], agreeing: [], elsewhere: [], gone: [] } as Record<
    'holding' | 'lacking' | 'differing' | 'agreeing' | 'elsewhere' | 'gone',
    string[]
  >;
  const storeId = peer.storeId ?? '';
  for (const id of ids) {
    const file = files.get(id);
    const claim = theirs.get(id);
    if (!file || file.state === 'deleted') continue;
    const ours = digestIfComplete(file);
    const agrees = ours !== null && ours === claim?.digest;
    const differs =
      claim && claim.state !== 'deleted' && (contradiction(file, claim) || (ours && claim.digest && !agrees));
    const listed = file.holders?.includes(storeId);
    if (agrees && !listed && storeId !== store.storeId) news.holding.push(id);
    if (ours && !agrees && listed) news.lacking.push(id);
    if (!file.storedAt && claim?.digest && !listed) news.elsewhere.push(id);
    if (!file.storedAt && (!claim || claim.state === 'deleted') && listed) news.gone.push(id);
    if (differs && !file.conflicts?.includes(peer.name)) news.differing.push(id);
    if (agrees && file.conflicts?.includes(peer.name)) news.agreeing.push(id);
  }
  // The usual case, a file that both have completed, takes one write and not two.
  const mutual = new Set(news.holding.filter((id) => heard.get(id)?.state === 'complete'));
  await recordNews(store, [...mutual], 'complete', { holding: [storeId], told: [peer.name] });
  await recordNews(
    store,
    news.holding.filter((id) => !mutual.has(id)),
    'complete',
    { holding: [storeId] },
  );
  await recordTold(
    store,
    [...heard.values()].filter((file) => !mutual.has(file._id)),
    peer.name,
  );
  await recordNews(store, news.lacking, 'complete', { lacking: [storeId] });
  await recordElsewhere(store, news.elsewhere, storeId, true);
  await recordElsewhere(store, news.gone, storeId, false);
  await recordConflicts(store, news.differing, peer.name, true);
  await recordConflicts(store, news.agreeing, peer.name, false);
  return [...news.holding, ...news.lacking];
}

/**
 * Takes in what a peer says about `ids`; it has no record of those without an entry. Tombstones are copied, and files
 * that are new here get a record, whose bytes a tick then fetches. Returns our records as they now are, which the
 * peer is taken to hear, unless it has been `sent` earlier ones.
 */
export async function merge(
  store: Store,
  peer: Peer | undefined,
  ids: string[],
  entries: Entry[],
  sent?: FileMap,
): Promise<{ files: FileMap; changed: string[] }> {
  const claims = entries.map((entry) => ({ ...entry, id: fileId(entry.head) }));
  const files = new Map(sent ?? (await findFiles(store, ids)));
  const live = claims.filter((claim) => claim.state !== 'deleted' && files.get(claim.id)?.state !== 'deleted');
  const dead = claims.filter((claim) => claim.state === 'deleted' && files.get(claim.id)?.state !== 'deleted');
  const news = live.filter(({ id, manifest }) => !files.has(id) || (manifest && !files.get(id)?.manifest));
  const changed = [...(store.noDelete ? [] : dead), ...news].map((claim) => claim.id);

  await bury(
    store,
    dead.map((claim) => claim.head),
  );
  const known = new Set(files.keys());
  const yielded = await yieldToComplete(store, files, live);
  changed.push(...yielded);
  const holders = peer?.storeId ? [peer.storeId] : undefined;
  const opening = news.map((claim) => (claim.digest ? { ...claim, holders } : claim));
  await openFiles(store, opening, files);
  for (const [id, file] of await findFiles(store, [...yielded, ...dead.map((claim) => claim.id)])) files.set(id, file);

  // The fragments of these may all be here, waiting for the manifest that has just come.
  const waiting = changed
    .flatMap((id) => (known.has(id) && files.get(id)) || [])
    .filter((file) => file.state === 'receiving');
  for (const [id, { file }] of await seal(store, waiting, { thorough: () => false })) files.set(id, file);
  if (peer) changed.push(...(await learn(store, files, ids, claims, peer, sent ?? files)));
  return { files, changed: [...new Set(changed)] };
}
