import * as v from 'valibot';
import type { DropmeshClient, RunsQuery } from '../../client/index.ts';
import { idsOf } from '../../shared/base/arrays.ts';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { pagesOf } from '../../shared/base/paging.ts';
import { counted } from '../../shared/base/text.ts';
import { FileId } from '../../shared/protocol/file.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import type { RunFile, RunInfo } from '../../shared/protocol/runs.ts';
import type { Results } from './results.ts';

export function whyNotWhole({ name, state, reason }: RunInfo): DropmeshError {
  return new DropmeshError(state === 'deleted' ? state : 'incomplete', `the run ${name} is ${state}: ${reason}`);
}

/** The run with this id, or else every version of this name, newest first. Deleted ones are among them. */
export async function findRuns(
  client: DropmeshClient,
  name: string,
  producer: string | undefined,
): Promise<[RunInfo, ...RunInfo[]]> {
  const mayBeId = v.is(FileId, name.toLowerCase());
  const run =
    mayBeId && (await client.run(name).catch((error) => !hasCode(error, 'not_found') && Promise.reject(error)));
  if (run && run.producer === (producer ?? run.producer)) return [run];
  const found = new Map<string, RunInfo>();
  let silent: string[] = [];
  for (const query of [{}, { state: 'deleted' }] satisfies RunsQuery[]) {
    for await (const page of pagesOf((cursor) => client.runs({ ...query, name, producer, cursor }))) {
      for (const run of page.runs) found.set(run.id, run);
      silent = page.silent;
    }
  }
  const [newest, ...older] = [...found.values()].sort((a, b) => Date.parse(b.timestamp) - Date.parse(a.timestamp));
  if (!newest) {
    const message = `no run ${producer ? `of ${producer} ` : ''}has the ${mayBeId ? 'id' : 'name'} ${name}`;
    if (silent.length > 0)
      throw new DropmeshError('behind', `on the nodes that answered (${silent.join(', ')} did not), ${message}`);
    throw new DropmeshError('not_found', `${message}; \`dropmesh status\` shows one that cannot finish`);
  }
  const producers = new Set([newest, ...older].map((run) => run.producer));
  if (producers.size === 1) return [newest, ...older];
  const all = [...producers].sort().join(', ');
  throw new DropmeshError('conflict', `several producers have a run of this name (${all}); choose with --producer`);
}

export async function contentsOf(
  client: DropmeshClient,
  run: RunInfo,
): Promise<{ files: RunFile[]; folders: string[] }> {
  const contents = { files: [] as RunFile[], folders: [] as string[] };
  for await (const { files, folders } of pagesOf((cursor) => client.runFiles(run.id, { cursor }))) {
    contents.files.push(...files);
    contents.folders.push(...folders);
  }
  return contents;
}

/** The files of these runs as they are now, each once, and the markers apart. One that no node knows is a failure. */
export async function filesOfRuns(
  client: DropmeshClient,
  results: Results,
  runs: RunInfo[],
): Promise<Record<'files' | 'markers', FileInfo[]>> {
  const found = { files: new Map<string, FileInfo>(), markers: new Map<string, FileInfo>() };
  for (const run of runs) {
    for (const { id, path, marker, file } of (await contentsOf(client, run)).files) {
      if (file) found[marker ? 'markers' : 'files'].set(file.id, file);
      else
        await results.failed(
          { id, filename: `${run.name}/${path}` },
          new DropmeshError('incomplete', 'no node that answers knows it'),
        );
    }
  }
  return { files: [...found.files.values()], markers: [...found.markers.values()] };
}

/** As `filesOfRuns`, but for those that a version which stays needs too. One that has lost files already needs none. */
export async function filesToRemove(
  client: DropmeshClient,
  results: Results,
  runs: [RunInfo, ...RunInfo[]],
  isWanted: (file: FileInfo) => boolean,
): ReturnType<typeof filesOfRuns> {
  const { files, markers } = await filesOfRuns(client, results, runs);
  const ids = new Set(idsOf([...files, ...markers].filter(isWanted)));
  for (const other of await findRuns(client, runs[0].name, runs[0].producer)) {
    if (other.deleted > 0 || idsOf(runs).includes(other.id)) continue;
    const shared = (await contentsOf(client, other)).files.filter(({ file }) => file && ids.delete(file.id));
    if (shared.length > 0)
      results.note(`left alone: ${counted(shared.length, 'file')} that version ${other.id} has too`);
  }
  return { files: files.filter(({ id }) => ids.has(id)), markers: markers.filter(({ id }) => ids.has(id)) };
}
