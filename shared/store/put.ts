import { groupBy } from '../base/arrays.ts';
import type { ErrorBody } from '../base/errors.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { Part } from '../protocol/fragment.ts';
import { describeRanges, rangesOf } from '../protocol/ranges.ts';
import type { Outcome } from '../protocol/reply.ts';
import { completeFiles, type Standing } from './complete.ts';
import { markMended } from './damage.ts';
import type { FileDoc } from './documents.ts';
import { contradiction, type FileMap, fileIn, findFiles, openFiles } from './file-docs.ts';
import { type Gaps, gapsOf } from './gaps.ts';
import { openTarget } from './places.ts';
import { purgeAgain } from './purge-deleted.ts';
import { putWhole } from './put-whole.ts';
import { countStored } from './stats.ts';
import type { Store } from './store.ts';
import { deletedError } from './tombstones.ts';
import { addMarks } from './trash.ts';
import { needsBlobs, type Origin, type Write, writeFragments } from './write-fragments.ts';

function refusalOf(file: FileDoc, part: Part): ErrorBody | undefined {
  if (file.state === 'deleted') return deletedError().body;
  const message = contradiction(file, part);
  return message ? { code: 'conflict', message } : undefined;
}

/** Clears the damage that these writes made good. A fragment that was absent from a complete file is damage too. */
async function noteMending(store: Store, files: FileMap, writes: Write[], trusted?: Set<string>): Promise<Set<string>> {
  const mending = writes.filter(({ part, fragment, result }) => {
    const file = fileIn(files, part.id);
    if (result === 'new') return file.storedAt || file.damaged;
    return result === 'replaced' || (result === 'same' && file.damaged?.includes(fragment.index));
  });
  const byFile = groupBy(mending, (write) => write.part.id);
  for (const [id, group] of byFile) {
    const indexes = group.map((write) => write.fragment.index);
    const unproven = !trusted?.has(id) && group.some((write) => write.result === 'new');
    await markMended(store, id, indexes, unproven || undefined);
  }
  return new Set(byFile.keys());
}

function receiptFor(store: Store, { id, manifest }: Part): Outcome {
  const stores = [{ node: store.name, storeId: store.storeId }];
  return { id, state: 'complete', receipt: manifest && { sha256: manifest.sha256, stores } };
}

function outcomeOf(store: Store, part: Part, { file, missing }: Standing, refusedWrites: Write[] = []): Outcome {
  const refused = refusedWrites.map((write) => write.fragment.index);
  const outcome: Outcome = { id: part.id, state: file.state };
  const refusal = refusalOf(file, part);
  if (refusal) return { ...outcome, error: refusal };
  if (refused.length > 0) {
    const message = `other bytes are stored as fragment ${describeRanges(rangesOf(refused))} of this file`;
    return { ...outcome, refused, error: { code: 'conflict', message } };
  }
  if (!part.manifest) return outcome;
  if (file.state === 'complete') return receiptFor(store, part);
  if (file.mismatch && missing.length === 0) {
    return {
      ...outcome,
      refused,
      error: { code: 'conflict', message: 'the stored fragments do not match the manifest' },
    };
  }
  const message = `node ${store.name} lacks fragment ${describeRanges(missing)}`;
  return { ...outcome, missing, error: { code: 'incomplete', message } };
}

/**
 * The file's record, the bytes, the fragments' records, the file's state. Each step waits for the journal, and a crash
 * after any of them leaves an unfinished file that a repeat or a tick completes.
 */
async function putStepwise(store: Store, parts: Part[], found: FileMap, origin: Origin): Promise<Map<Part, Outcome>> {
  const { holder, trusted } = origin;
  const files = await openFiles(store, parts, found);
  const accepted = new Set(parts.filter((part) => !refusalOf(fileIn(files, part.id), part)));
  // Only its manifest shows that a record which was here already is the same file.
  const marked = [...accepted].flatMap(({ id, manifest, restored }) =>
    manifest && restored ? { id, marks: { restored } } : [],
  );
  await addMarks(store, files, marked);
  const writes = await writeFragments(store, [...accepted], origin);
  const mended = await noteMending(store, files, writes, trusted);
  const refused = groupBy(
    writes.filter((write) => write.result === 'refused'),
    (write) => write.part,
  );

  // A file that came whole is completed by a conditional write, which notices a tombstone by itself.
  // The others are read again, as a tombstone or a manifest may have arrived while their bytes were written.
  const known = new Map<string, Gaps>();
  for (const part of accepted) {
    const whole = part.fragments.length === part.head.total && (part.manifest || part.head.bare);
    if (whole && !refused.has(part) && !mended.has(part.id)) known.set(part.id, gapsOf(part));
  }
  const touched = new Set([...accepted].map((part) => part.id));
  const written = new Set(writes.map((write) => write.part.id));
  const stale = [...written].filter((id) => !known.has(id));
  for (const [id, file] of await findFiles(store, stale)) files.set(id, file);

  const asked = new Set([...accepted].filter((part) => part.manifest).map((part) => part.id));
  const candidates = [...touched]
    .map((id) => fileIn(files, id))
    .filter((file) => asked.has(file._id) || (file.state === 'receiving' && (file.manifest || file.bare)));
  const thorough = (file: FileDoc): boolean => asked.has(file._id);
  const standings = await completeFiles(store, candidates, {
    known,
    thorough,
    holderOf: (file) => (thorough(file) ? holder : undefined),
  });
  for (const { _id } of candidates) files.delete(_id);
  const standingOf = (id: string): Standing => standings.get(id) ?? { file: fileIn(files, id), missing: [] };

  await purgeAgain(
    store,
    [...written].filter((id) => standingOf(id).file.state === 'deleted'),
  );
  await countStored(store, writes, origin);
  return new Map(parts.map((part) => [part, outcomeOf(store, part, standingOf(part.id), refused.get(part))]));
}

/** The one way into a store. A receipt in an outcome names this store alone. */
export async function put(store: Store, parts: Part[], origin: Origin): Promise<Outcome[]> {
  const started = Date.now();
  // First, so that an outage leaves no unfinished files behind.
  if (parts.some(needsBlobs)) await openTarget(store, store.hotTarget);
  const found = await findFiles(store, [...new Set(parts.map((part) => part.id))]);
  const completed = await putWhole(store, parts, found, origin);
  const others = parts.filter((part) => !completed.has(part));
  const outcomes = await putStepwise(store, others, found, origin);
  // After a suspend, say, its bytes may have been collected before their records came. The repeat looks at them.
  if (Date.now() - started > limits.writeMs) throw new DropmeshError('busy', 'the write took too long; try again');
  return parts.map((part) => outcomes.get(part) ?? receiptFor(store, part));
}
