import type { Filter } from 'mongodb';
import type { NodeContext } from '../../node/context.ts';
import { allFinished, sum } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { BatchSize } from '../http/client/batch-size.ts';
import { Link } from '../mesh/link.ts';
import type { Offer, Want } from '../protocol/mesh-service.ts';
import type { Outcome } from '../protocol/reply.ts';
import { type Standing, seal } from '../store/complete.ts';
import { markDamaged } from '../store/damage.ts';
import { tookFragment } from '../store/deliveries.ts';
import type { FileDoc } from '../store/documents.ts';
import { findFiles } from '../store/file-docs.ts';
import { Shift } from '../store/jobs.ts';
import { withLease } from '../store/lease.ts';
import { isBackedOff, peersInOrder } from '../store/peer-state.ts';
import { put } from '../store/put.ts';
import { listChecksums } from '../store/read-fragments.ts';
import type { Store } from '../store/store.ts';
import { pull } from './pull.ts';

export interface Mended {
  mended: number;
  more: boolean;
}

type Cursor = Pick<FileDoc, 'at' | '_id'> | null;

export async function hasUnfinished(store: Store): Promise<boolean> {
  return (await store.files.findOne({ state: 'receiving' }, { projection: { _id: 1 } })) !== null;
}

/** Completes the files that a crash left whole, and returns those that still lack something. */
async function stillNeedy(store: Store, ids: string[]): Promise<Standing[]> {
  const files = [...(await findFiles(store, ids)).values()].filter((file) => file.state === 'receiving');
  const standings = [...(await seal(store, files, { thorough: () => true })).values()];
  return standings.filter(({ file, missing }) => file.state === 'receiving' && (missing.length > 0 || file.mismatch));
}

/** Fragments have come in order since the last look, so the upload is alive and will bring the rest itself. */
function isGrowing({ file: { present, storedAt, damaged }, missing }: Standing): boolean {
  return !storedAt && !damaged?.length && present !== undefined && (missing[0]?.[0] ?? 0) > present + 1;
}

/** Marks as damaged the fragments that differ from those of a peer that completed the file with our manifest. */
async function blameDifferences(store: Store, link: Link, id: string): Promise<void> {
  for (let after = 0; ; ) {
    const theirs = await link.mesh.checksums({ id, after });
    const last = theirs.at(-1);
    if (!last) return;
    const ours = new Map((await listChecksums(store, id, after)).map(({ index, checksum }) => [index, checksum]));
    const wrong = theirs.filter(({ index, checksum }) => ours.get(index) !== checksum);
    if (wrong.length > 0)
      return markDamaged(
        store,
        id,
        wrong.map(({ index }) => index),
      );
    after = last.index;
  }
}

async function wantsFrom(store: Store, link: Link, standings: Standing[], offers: Offer[]): Promise<Want[]> {
  const digests = new Map(offers.map((offer) => [offer.id, offer.digest]));
  const wants: Want[] = [];
  for (let standing of standings.filter(({ file }) => digests.has(file._id))) {
    const { _id: id, manifest } = standing.file;
    const theirs = digests.get(id);
    if (theirs && manifest && theirs !== manifest.digest) continue;
    const digest = manifest && theirs ? theirs : null;
    if (digest && standing.missing.length === 0) {
      await blameDifferences(store, link, id);
      standing = (await stillNeedy(store, [id]))[0] ?? standing;
    }
    wants.push(...standing.missing.map(([first, last]) => ({ id, digest, first, last })));
  }
  return wants.sort((a, b) => (a.id === b.id ? a.first - b.first : a.id < b.id ? -1 : 1));
}

async function fetchFrom(shift: Shift<unknown>, link: Link, wants: Want[]): Promise<number> {
  const trusted = new Set(wants.filter((want) => want.digest).map((want) => want.id));
  let mended = 0;
  const size = new BatchSize();
  await shift.repeat(async (store) => {
    if (await shift.node.database.isFull(store)) return false;
    const { parts, rest } = await size.time(() => pull(link, wants, size.bytes));
    const { name, storeId } = link.peer;
    const holder = storeId && storeId !== store.storeId ? { node: name, storeId } : undefined;
    const outcomes = await put(store, parts, { syncedFromConsumer: name, holder, trusted });
    const taken = parts.map(({ fragments }, i) =>
      fragments.filter(({ index }) => tookFragment(outcomes[i] as Outcome, index)),
    );
    const count = sum(taken, (fragments) => fragments.length);
    shift.node.metrics.repairs.inc(count);
    mended += count;
    wants = rest;
    return rest.length > 0;
  });
  return mended;
}

/** Without the lease of `mend`, some bytes may be fetched twice, and no more than that. */
export async function mendFiles(shift: Shift<unknown>, store: Store, page: string[]): Promise<number> {
  const standings = await stillNeedy(store, page);
  const needy = standings.map(({ file }) => file._id);
  if (needy.length === 0 || (await shift.node.database.isFull(store))) return 0;
  const peers = peersInOrder(store).filter((peer) => !isBackedOff(store, peer));
  const links = peers.map((peer) => new Link(shift.node, peer, shift.signal));
  const offers = await allFinished(
    links.map(
      async (link) => (await link.attempt(store, ({ mesh }) => mesh.offers({ node: store.name, ids: needy }))) ?? [],
    ),
  );
  // Fetching what a peer is about to send would move the bytes twice.
  const owed = new Set(offers.flat().flatMap((offer) => (offer.owed ? [offer.id] : [])));
  const completed = new Set(offers.flat().flatMap((offer) => (offer.digest ? [offer.id] : [])));
  let open = standings
    .filter(({ file }) => !owed.has(file._id))
    .filter((standing) => !isGrowing(standing) || completed.has(standing.file._id));
  let mended = 0;
  for (const [i, link] of links.entries()) {
    await link.attempt(store, async () => {
      const wants = await wantsFrom(store, link, open, offers[i] ?? []);
      if (wants.length === 0) return;
      try {
        mended += await fetchFrom(shift, link, wants);
      } finally {
        open = await stillNeedy(
          store,
          open.map(({ file }) => file._id),
        );
      }
    });
  }
  return mended;
}

/**
 * Walks this store's unfinished files and fetches what they lack from any peer that has it. New, wiped and restored
 * stores, damage and a lost first node all end up here. Bytes are only ever pulled, so none travels twice.
 */
export async function mend(node: NodeContext, signal: AbortSignal, endsAt?: number): Promise<Mended> {
  const first = await node.database.open();
  const idle = { mended: 0, more: false };
  if (first.outside || !(await hasUnfinished(first))) return idle;
  const job = { key: 'mesh/mend', leaseMs: node.settings.leaseMs, signal };
  const result = await withLease(first, job, async (lease, signal) => {
    const shift = new Shift(node, first, lease, signal, endsAt);
    let cursor = lease.cursor<Cursor>('files') ?? null;
    let mended = 0;
    await shift.repeat(async (store) => {
      const behind: Filter<FileDoc> = cursor
        ? { at: { $gte: cursor.at }, $or: [{ at: { $gt: cursor.at } }, { _id: { $gt: cursor._id } }] }
        : {};
      const options = { sort: { at: 1, _id: 1 }, limit: limits.filePage, projection: { at: 1 } } as const;
      const page = await store.files.find({ state: 'receiving', ...behind }, options).toArray();
      const count = await mendFiles(
        shift,
        store,
        page.map((file) => file._id),
      );
      mended += count;
      if (shift.more && count > 0) return false;
      cursor = page[limits.filePage - 1] ?? null;
      await lease.saveCursor('files', cursor);
      return count > 0;
    });
    return { mended, more: shift.more && mended > 0 };
  });
  return result ?? idle;
}
