import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { FileHash, type FileHashState } from '../../shared/files/file-hash.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import { Reader } from '../../shared/files/reader.ts';
import { askPeers } from '../../shared/mesh/ask.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { headOf } from '../../shared/protocol/file.ts';
import { rangesOf } from '../../shared/protocol/ranges.ts';
import type { MendContext } from '../../shared/replication/mend.ts';
import { mendNow } from '../../shared/replication/mend.ts';
import { correctSha256 } from '../../shared/store/damage.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import { readFile } from '../../shared/store/files.ts';
import { lookUp } from '../../shared/store/lookup.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskOutcome } from '../../shared/tasks/task-type.ts';

/** What the earlier steps of one file have found. */
export interface Findings {
  pass?: FileHashState;
  repaired?: boolean;
  /** Fragments that no node had. */
  lost?: number[];
  /** This reading checks the repair of a wrong hash. */
  again?: boolean;
}

export type ScrubContext = MendContext & ReadContext;

function unlessDeleted(file: FileRecord | undefined): FileRecord | undefined {
  return file?.inMesh === 'deleted' ? undefined : file;
}

/** Resolves with the record as it is afterwards. */
async function mendFile(
  node: MendContext,
  store: Store,
  id: string,
  signal: AbortSignal,
): Promise<FileRecord | undefined> {
  await mendNow(node, store, id, signal);
  return unlessDeleted(await readFile(store, id));
}

/** It may be the record's hash that has rotted, if a peer has the one that the bytes give. */
async function mendHash(
  node: Uses<'peers'>,
  store: Store,
  id: string,
  digest: string,
  sha256: string,
): Promise<boolean> {
  const { found } = await askPeers(node, store, id);
  if (!found.some(({ info, layout }) => info.sha256 === sha256 && layout?.digest === digest)) return false;
  await correctSha256(store, id, digest, sha256);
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
  node: ScrubContext,
  id: string,
  { lost = [], again, ...found }: Findings,
  maxBytes: number,
  signal: AbortSignal,
): Promise<{ outcome: TaskOutcome; bytes: number }> {
  const { store, only, file: record } = await lookUp(node.database, id);
  let file = unlessDeleted(record);
  let repaired = found.repaired || file?.copy !== 'intact';
  if (file && !file.layout) file = await mendFile(node, store, id, signal);
  if (!file) return { outcome: 'deleted', bytes: 0 };
  const { layout } = file;
  if (!layout) throw beyondRepair('its fragments do not match its manifest, and no node that answers has others');

  const hash = await FileHash.from(found.pass, layout.size);
  const start = hash.offset;
  const reader = new Reader(node, store, { id, head: headOf(file), layout, local: true, only, ownBytes: true });
  await hash.step(reader, file.total, maxBytes).catch((error) => {
    if (!hasCode(error, 'damaged')) throw error;
    lost = [...lost, hash.next++];
  });
  repaired ||= reader.metDamage;
  const result = (outcome: TaskOutcome): { outcome: TaskOutcome; bytes: number } => ({
    outcome,
    bytes: hash.offset - start,
  });
  if (hash.next <= file.total && lost.length < limits.listedProblems)
    return result({ resume: { pass: hash.save(), repaired, lost, again } satisfies Findings });

  const sha256 = hash.sha256();
  const isRight = sha256 === (file.manifest?.sha256 ?? sha256) && hash.offset === layout.size;
  if (isRight && !repaired) return result('intact');
  const mended = await mendFile(node, store, id, signal);
  if (!mended) return result('deleted');
  if (lost.length > 0 && mended.copy !== 'intact') throw lossOf(lost);
  if (isRight && mended.copy === 'intact') return result('repaired');
  if (!again) return result({ resume: { repaired: true, again: true } satisfies Findings });
  if (mended.copy !== 'intact') throw beyondRepair("the peers' fragments could not be stored here");
  if (hash.offset === layout.size && (await mendHash(node, store, id, layout.digest, sha256)))
    return result('repaired');
  throw beyondRepair('each fragment is intact, but together they do not give its SHA-256');
}
