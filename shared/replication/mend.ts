import { allFinished, idsOf } from '../base/arrays.ts';
import { hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { BatchSize } from '../http/client/batch-size.ts';
import type { Uses } from '../mesh/context.ts';
import type { Link } from '../mesh/link.ts';
import type { Offer, Want } from '../protocol/mesh-service.ts';
import { markDamaged } from '../store/damage.ts';
import { Job, type JobContext, runJob } from '../store/jobs.ts';
import { isBackedOff, peersInOrder } from '../store/peer-state.ts';
import { openTarget } from '../store/places.ts';
import { listChecksums, recheckDamaged } from '../store/read-fragments.ts';
import type { Store } from '../store/store.ts';
import {
  findUnfinished,
  hasUnfinished,
  listUnfinished,
  type Unfinished,
  type UnfinishedCursor,
} from '../store/unfinished.ts';
import { pull, storePulled } from './transfer.ts';

export interface Mended {
  mended: number;
  more: boolean;
}

export type MendContext = Uses<'database' | 'peers' | 'metrics'>;

/** Marks as damaged the fragments that differ from those of a peer that completed the file with our manifest. */
async function blameDifferences(store: Store, link: Link, id: string): Promise<void> {
  for (let after = 0; ; ) {
    const theirs = await link.mesh.checksums({ id, after });
    const last = theirs.at(-1);
    if (!last) return;
    const ours = new Map((await listChecksums(store, id, after)).map(({ index, checksum }) => [index, checksum]));
    const wrong = theirs.filter(({ index, checksum }) => ours.get(index) !== checksum);
    const indexes = wrong.map(({ index }) => index);
    if (indexes.length > 0) return markDamaged(store, id, indexes);
    after = last.index;
  }
}

async function wantsFrom(store: Store, link: Link, files: Unfinished[], offers: Offer[]): Promise<Want[]> {
  const digests = new Map(offers.map((offer) => [offer.id, offer.digest]));
  const wants: Want[] = [];
  for (let { id, digest: ours, missing } of files.filter(({ id }) => digests.has(id))) {
    const theirs = digests.get(id);
    if (theirs && ours && theirs !== ours) continue;
    const digest = ours && theirs ? theirs : null;
    if (digest && missing.length === 0) {
      await blameDifferences(store, link, id);
      missing = (await findUnfinished(store, [id]))[0]?.missing ?? [];
    }
    wants.push(...missing.map(([first, last]) => ({ id, digest, first, last })));
  }
  return wants.sort((a, b) => (a.id === b.id ? a.first - b.first : a.id < b.id ? -1 : 1));
}

async function fetchFrom(node: MendContext, job: Job, link: Link, wants: Want[]): Promise<number> {
  const trusted = new Set(wants.filter((want) => want.digest).map((want) => want.id));
  let mended = 0;
  const size = new BatchSize();
  await job.repeat(async (store) => {
    if ((await node.database.shortfall(store)) > 0) return false;
    const { parts, rest } = await size.time(() => pull(link, wants, size.bytes));
    const { name, storeId } = link.peer;
    const holder = storeId && storeId !== store.storeId ? { node: name, storeId } : undefined;
    mended += await storePulled(node, store, parts, { syncedFromConsumer: name, holder, trusted });
    wants = rest;
    return rest.length > 0;
  });
  return mended;
}

async function mendFiles(node: MendContext, job: Job, store: Store, files: Unfinished[]): Promise<number> {
  const needy = idsOf(files.filter(({ growing, digest }) => !growing || digest));
  if (needy.length === 0 || (await node.database.shortfall(store)) > 0) return 0;
  // Else each tick of an outage would fetch a batch for nothing.
  await openTarget(store, store.hotTarget);
  const peers = peersInOrder(store).filter((peer) => !isBackedOff(store, peer));
  const links = peers.map((peer) => node.peers.link(peer, job.signal));
  const offers = await allFinished(
    links.map(
      async (link) => (await link.attempt(store, ({ mesh }) => mesh.offers({ node: store.name, ids: needy }))) ?? [],
    ),
  );
  // Fetching what a peer is about to send would move the bytes twice.
  const owed = new Set(offers.flat().flatMap((offer) => (offer.owed ? [offer.id] : [])));
  const completed = new Set(offers.flat().flatMap((offer) => (offer.digest ? [offer.id] : [])));
  let open = files.filter(({ id, growing }) => !owed.has(id) && (!growing || completed.has(id)));
  let mended = 0;
  for (const [i, link] of links.entries()) {
    await link.attempt(store, async () => {
      const wants = await wantsFrom(store, link, open, offers[i] ?? []);
      if (wants.length === 0) return;
      try {
        mended += await fetchFrom(node, job, link, wants);
      } finally {
        open = await findUnfinished(store, idsOf(open));
      }
    });
  }
  return mended;
}

/** Checks one file's records and fetches what is wrong. Without the lease of `mend`, bytes may only be fetched twice. */
export async function mendNow(node: MendContext, store: Store, id: string, signal: AbortSignal): Promise<void> {
  await recheckDamaged(store, id);
  const job = new Job(node.database, store, signal, Infinity);
  await mendFiles(node, job, store, await findUnfinished(store, [id], true));
}

/**
 * Walks this store's unfinished files and fetches what they lack from any peer that has it. New, wiped and restored
 * stores, damage and a lost first node all end up here. Bytes are only ever pulled, so none travels twice.
 */
export async function mend(node: MendContext & JobContext): Promise<Mended> {
  const first = await node.database.open();
  const idle = { mended: 0, more: false };
  if (first.outside || !(await hasUnfinished(first))) return idle;
  const result = await runJob(node, first, 'mesh/mend', async (job, lease) => {
    let cursor = lease.cursor<UnfinishedCursor>('files') ?? null;
    let mended = 0;
    await job.repeat(async (store) => {
      const { ids, next } = await listUnfinished(store, cursor, limits.filePage);
      const mending = findUnfinished(store, ids).then((files) => mendFiles(node, job, store, files));
      const count = await mending.catch((error) =>
        hasCode(error, 'blobs_unavailable', 'store_full') ? 0 : Promise.reject(error),
      );
      mended += count;
      if (job.more && count > 0) return false;
      cursor = next;
      await lease.saveCursor('files', cursor);
      return count > 0;
    });
    return { mended, more: job.more && mended > 0 };
  });
  return result ?? idle;
}
