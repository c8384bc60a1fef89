import type { NodeContext } from '../../node/context.ts';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { Pass, type PassState } from '../../shared/files/file-hash.ts';
import { Reader } from '../../shared/files/reader.ts';
import { askPeers } from '../../shared/mesh/ask.ts';
import { headOf } from '../../shared/protocol/file.ts';
import { rangesOf } from '../../shared/protocol/ranges.ts';
import { mendFiles } from '../../shared/replication/mend.ts';
import { seal } from '../../shared/store/complete.ts';
import type { FileDoc } from '../../shared/store/documents.ts';
import { layoutOf } from '../../shared/store/file-docs.ts';
import { Shift } from '../../shared/store/jobs.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskOutcome } from '../../shared/tasks/task-type.ts';

/** What the earlier steps of one file have found. */
export interface Findings {
  pass?: PassState;
  repaired?: boolean;
  /** Fragments that no node had. */
  lost?: number[];
  /** This reading checks the repair of a wrong hash. */
  again?: boolean;
}

async function findLive(store: Store, id: string): Promise<FileDoc | null> {
  return store.files.findOne({ _id: id, state: { $ne: 'deleted' } });
}

/** Checks the record against the fragments, fetches what is wrong, and resolves with the record as it then is. */
async function mendFile(node: NodeContext, store: Store, file: FileDoc, signal: AbortSignal): Promise<FileDoc | null> {
  await seal(store, [file], { thorough: () => true });
  await mendFiles(new Shift(node, store, undefined, signal, Infinity), store, [file._id]);
  return findLive(store, file._id);
}

/** It may be the record's hash that has rotted, if a peer has the one that the bytes give. */
async function mendHash(node: NodeContext, store: Store, { _id, manifest }: FileDoc, sha256: string): Promise<boolean> {
  const { found } = await askPeers(node, store, _id);
  if (!found.some(({ info, layout }) => info.sha256 === sha256 && layout?.digest === manifest?.digest)) return false;
  await store.files.updateOne({ _id, 'manifest.digest': manifest?.digest }, { $set: { 'manifest.sha256': sha256 } });
  return true;
}

function beyondRepair(what: string): DropmeshError {
  return new DropmeshError('incomplete', `cannot be repaired: ${what}`);
}

function lossOf(lost: number[]): DropmeshError {
  const list = rangesOf(lost).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  const more = lost.length >= limits.listedProblems ? ', and maybe more,' : '';
  return beyondRepair(
    `no node that answers has fragment${lost.length > 1 ? 's' : ''} ${list.join(', ')}${more} intact`,
  );
}

/** Reads about `maxBytes` more of a file. A lost fragment does not end the reading, so that the others are repaired. */
export async function checkStep(
  node: NodeContext,
  id: string,
  { lost = [], again, ...found }: Findings,
  maxBytes: number,
  signal: AbortSignal,
): Promise<{ outcome: TaskOutcome; bytes: number }> {
  const store = await node.database.open();
  let file = await findLive(store, id);
  let repaired = found.repaired || file?.state !== 'complete';
  if (file && !layoutOf(file)) file = await mendFile(node, store, file, signal);
  if (!file) return { outcome: 'deleted', bytes: 0 };
  const layout = layoutOf(file);
  if (!layout) throw beyondRepair('its fragments do not match its manifest, and no node that answers has others');

  const pass = await Pass.from(found.pass);
  const start = pass.offset;
  const reader = new Reader(node, store, { id, head: headOf(file), layout, local: true });
  await pass.step(reader, file.total, maxBytes).catch((error) => {
    if (!hasCode(error, 'damaged')) throw error;
    lost = [...lost, pass.next++];
  });
  repaired ||= reader.metDamage;
  const result = (outcome: TaskOutcome): { outcome: TaskOutcome; bytes: number } => ({
    outcome,
    bytes: pass.offset - start,
  });
  if (pass.next <= file.total && lost.length < limits.listedProblems)
    return result({ resume: { pass: pass.save(), repaired, lost, again } satisfies Findings });

  const sha256 = pass.sha256();
  const isRight = sha256 === (file.manifest?.sha256 ?? sha256) && pass.offset === layout.size;
  if (isRight && !repaired) return result('intact');
  const latest = await findLive(store, id);
  const mended = latest && (await mendFile(node, store, latest, signal));
  if (!mended) return result('deleted');
  if (lost.length > 0 && mended.state !== 'complete') throw lossOf(lost);
  if (isRight && mended.state === 'complete') return result('repaired');
  if (!again) return result({ resume: { repaired: true, again: true } satisfies Findings });
  if (mended.state !== 'complete') throw beyondRepair("the peers' fragments could not be stored here");
  if (pass.offset === layout.size && (await mendHash(node, store, mended, sha256))) return result('repaired');
  throw beyondRepair('each fragment is intact, but together they do not give its SHA-256');
}
