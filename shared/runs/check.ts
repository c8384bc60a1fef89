import { idsOf } from '../base/arrays.ts';
import { DropmeshError, hasCode, messageOf } from '../base/errors.ts';
import { counted } from '../base/text.ts';
import type { ReadContext } from '../files/reader.ts';
import type { FileInfo } from '../protocol/listings.ts';
import type { FileEntry, RunFile, RunInfo } from '../protocol/runs.ts';
import { exchangeWithAll } from '../replication/exchange.ts';
import { readFiles } from '../store/files.ts';
import { type RunCheck, readRunCheck, saveRunCheck } from '../store/runs.ts';
import type { Store } from '../store/store.ts';
import type { Run } from './find.ts';
import { pagesOfList } from './list.ts';

async function readInfos(store: Store, ids: string[]): Promise<Map<string, FileInfo>> {
  return new Map([...(await readFiles(store, ids))].map(([id, record]) => [id, record.info()]));
}

/** It has its copies, and one of them can be read now. */
function isSafe(store: Store, { silent }: Run, { heldBy }: FileInfo, copies: number): boolean {
  const stores = [store, ...store.peers].filter(({ name }) => heldBy.includes(name)).map(({ storeId }) => storeId);
  return new Set(stores).size >= copies && heldBy.some((name) => !silent.includes(name));
}

/** What has become of a page of the run's files. The peers are asked about those that are not known to be safe. */
export async function traceFiles(
  node: ReadContext,
  store: Store,
  run: Run,
  entries: FileEntry[],
  copies = 1,
): Promise<RunFile[]> {
  const known = new Map<string, FileInfo>();
  for (let ids = idsOf(entries); ids.length > 0; ) {
    const found = await readInfos(store, ids);
    const unsure = ids.filter((id) => {
      const file = found.get(id);
      return run.disputed || !file || (file.state !== 'deleted' && !isSafe(store, run, file, copies));
    });
    if (unsure.length > 0) await exchangeWithAll(node, store, unsure);
    for (const [id, file] of [...found, ...(await readInfos(store, unsure))]) known.set(id, file);
    ids = ids.flatMap((id) => known.get(id)?.restoredAs ?? []).filter((id) => !known.has(id));
  }
  return entries.map((entry) => {
    let file = known.get(entry.id);
    while (file?.restoredAs) file = known.get(file.restoredAs);
    return { ...entry, file: file ?? null };
  });
}

async function checkFiles(node: ReadContext, store: Store, run: Run): Promise<RunCheck> {
  const check: RunCheck = { files: 0, size: 0, copies: 1, deleted: 0, missing: 0 };
  for await (const { header, files } of pagesOfList(node, store, run)) {
    if (header) Object.assign(check, { files: header.files, size: header.size });
    // The mesh may have shrunk since.
    if (header) check.copies = Math.min(header.copies, store.peers.length + 1);
    for (const { path, size, sha256, file } of await traceFiles(node, store, run, files, check.copies)) {
      if (file?.state === 'deleted') check.deleted++;
      else if (file?.sha256 === sha256 && file.size === size && isSafe(store, run, file, check.copies)) continue;
      else check.missing++;
      check.example ??= path;
    }
  }
  return check;
}

function reasonOf({ holders }: Run, { copies, deleted, missing, example }: RunCheck): string | null {
  const faults = [
    ...(deleted > 0 ? [`${counted(deleted, 'file')} deleted`] : []),
    ...(missing > 0 ? [`${counted(missing, 'file')} short of copies`] : []),
  ];
  if (faults.length > 0) return `${faults.join(' and ')}${deleted + missing > 1 ? ', such as' : ':'} ${example}`;
  return holders < copies ? `its list has only ${holders} of ${copies} copies` : null;
}

function infoOf(run: Run, check: RunCheck, reason = reasonOf(run, check)): RunInfo {
  const { id, producer, name, head, holders, closedAt, deliveredTo } = run;
  const { files, size, copies, deleted, missing } = check;
  return {
    ...{ id, producer, name, timestamp: new Date(head.timestamp).toISOString(), files, size },
    state: reason === null ? 'complete' : deleted > 0 && deleted === files ? 'deleted' : 'incomplete',
    completedAt: holders < copies ? null : closedAt,
    ...{ deleted, missing, reason, deliveredTo },
  };
}

/** Says whether the run is complete. Unless it is to be `thorough`, a check stands while no node has news for it. */
export async function checkRun(node: ReadContext, store: Store, run: Run, thorough = false): Promise<RunInfo> {
  const earlier = !thorough && (await readRunCheck(store, run.id, run.basis));
  if (earlier) return infoOf(run, earlier);
  try {
    const check = await checkFiles(node, store, run);
    // Copies come with no news of that kind.
    await saveRunCheck(store, run.id, check, check.missing === 0 ? run.basis : undefined);
    return infoOf(run, check);
  } catch (error) {
    if (!hasCode(error, 'damaged', 'blobs_unavailable')) throw error;
    const unknown = { files: 0, size: 0, copies: 1, deleted: 0, missing: 0 };
    return infoOf(run, unknown, `its list cannot be read: ${messageOf(error)}`);
  }
}

export async function checkComplete(node: ReadContext, store: Store, run: Run): Promise<void> {
  const { state, reason } = await checkRun(node, store, run);
  if (state !== 'complete') throw new DropmeshError(state, `the run is ${state}: ${reason}`);
}
