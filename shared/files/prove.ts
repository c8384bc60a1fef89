import * as v from 'valibot';
import { allFinished } from '../base/arrays.ts';
import { messageOf } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { decodeCursor, encodeCursor } from '../base/paging.ts';
import { isAway } from '../blobs/watched-place.ts';
import { askAll, unlessOlder } from '../mesh/ask.ts';
import type { Uses } from '../mesh/context.ts';
import type { Link } from '../mesh/link.ts';
import { NodeName } from '../protocol/file.ts';
import type { Fragment } from '../protocol/fragment.ts';
import type { FileInfo } from '../protocol/listings.ts';
import type { Description } from '../protocol/mesh-service.ts';
import { type HashState, type Proof, ProofStep } from '../protocol/proof.ts';
import { pull } from '../replication/transfer.ts';
import { markDamaged } from '../store/damage.ts';
import { descriptionOf } from '../store/files.ts';
import { lookUp } from '../store/lookup.ts';
import { readFragments } from '../store/read-fragments.ts';
import type { Peer, Store } from '../store/store.ts';
import { FileHash } from './file-hash.ts';

function result(found: ProofStep['found'], detail: string | null = null): ProofStep {
  return { found, sha256: null, detail };
}

/** One node's copy of a file. */
interface Copy {
  description: Description | null;
  /** The next fragments from `first` on, unchecked. */
  read(first: number, description: Description): Promise<Fragment[]>;
  onDamage?(index: number): Promise<void>;
}

async function readOn(id: string, { description, read, onDamage }: Copy, resume?: HashState): Promise<ProofStep> {
  if (description?.info.state === 'deleted') return result('deleted');
  if (!description?.info.storedAt) return result('missing', 'it has yet to fetch the file');
  const { head, layout } = description;
  if (!layout) return result('damaged', 'its fragments do not match the manifest');
  const hash = await FileHash.from(resume && { ...resume, hash: Buffer.from(resume.hash, 'base64') }, layout.size);
  const deadline = performance.now() + limits.stepsMs;
  do {
    if (hash.addIfIntact(id, await read(hash.next, description))) continue;
    await onDamage?.(hash.next);
    return result('damaged', `fragment ${hash.next} is missing or fails its checksum`);
  } while (hash.next <= head.total && performance.now() < deadline);
  if (hash.next > head.total) return { ...result('intact'), sha256: hash.sha256() };
  const state = hash.save();
  return { ...result('reading'), resume: { ...state, hash: Buffer.from(state.hash).toString('base64') } };
}

/** Reads on in this store's own bytes, and never in a peer's. Damage is marked, so that ticks repair it. */
export async function proveHere(node: Uses<'database'>, id: string, resume?: HashState): Promise<ProofStep> {
  const { store, file } = await lookUp(node.database, id);
  const copy: Copy = {
    description: descriptionOf(file),
    read: (first, { head }) => readFragments(store, id, first, head.total),
    // A caller's cursor could name a fragment that the file never had.
    onDamage: async (index) => (index <= (file?.total ?? 0) ? markDamaged(store, id, [index]) : undefined),
  };
  return readOn(id, copy, resume).catch((error) =>
    isAway(error) ? result('unknown', messageOf(error)) : Promise.reject(error),
  );
}

/** A node of the first release cannot hash on request, so it sends its bytes here. */
async function proveThere(link: Link, id: string, resume?: HashState): Promise<ProofStep> {
  const step = await unlessOlder(link.mesh.prove({ id, resume }));
  if (step !== 'older') return step;
  const read: Copy['read'] = async (first, { head }) => {
    const { parts } = await pull(link, [{ id, digest: null, first, last: head.total }], limits.batchBytes);
    return parts[0]?.fragments ?? [];
  };
  return readOn(id, { description: await link.mesh.describe({ id }), read }, resume);
}

const Position = v.array(v.strictTuple([NodeName, ProofStep]));

/** Has every node take one step through its own bytes. The cursor carries how far each has come. */
export async function proveEverywhere(
  node: Uses<'database' | 'peers'>,
  store: Store,
  file: FileInfo,
  cursor?: string,
): Promise<Proof> {
  const before = new Map(cursor ? decodeCursor(Position, cursor) : []);
  const stepOf = async (name: string, peer?: Peer): Promise<[string, ProofStep]> => {
    const last = before.get(name);
    if (last && !last.resume) return [name, last];
    if (!peer) return [name, await proveHere(node, file.id, last?.resume)];
    const { found } = await askAll(node, store, [peer], (link) => proveThere(link, file.id, last?.resume));
    return [name, found[0] ?? result('unknown', peer.closed ?? peer.lastError ?? 'it does not answer')];
  };
  const steps = await allFinished([stepOf(store.name), ...store.peers.map((peer) => stepOf(peer.name, peer))]);
  // A file without a manifest gets its SHA-256 from a tick. Until then the nodes have to agree with each other.
  const expected = file.sha256 ?? steps.find(([, step]) => step.sha256)?.[1].sha256;
  const nodes = steps
    .map(([name, { found, sha256, detail }]): Proof['nodes'][number] =>
      found === 'intact' && sha256 !== expected
        ? { node: name, found: 'damaged', sha256, detail: 'its bytes give another SHA-256' }
        : { node: name, found, sha256, detail },
    )
    .sort((a, b) => (a.node < b.node ? -1 : 1));
  const next = steps.some(([, { resume }]) => resume) ? encodeCursor(steps) : null;
  return { file, nodes, intact: nodes.every(({ found }) => found === 'intact'), next };
}
