import type { DropmeshClient } from '../../client/index.ts';
import { groupBy } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { counted } from '../../shared/base/text.ts';
import { formatSize } from '../../shared/base/values.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import { housekeepingNames, ignoreMatcher, isRsyncDraft, temporaryNames } from '../../watcher/scan/ignore.ts';
import type { Markers } from '../../watcher/scan/markers.ts';
import type { Results } from './results.ts';
import { retrying } from './retry.ts';
import { whyNotWhole } from './runs.ts';
import type { LocalFile, Sources } from './sources.ts';
import type { UploadOptions } from './uploader.ts';

/** Resolves with those of the files that were stored, by name. */
type Send = (files: LocalFile[]) => Promise<Map<string, FileInfo>>;

function unfinished(cause: string): DropmeshError {
  return new DropmeshError('incomplete', `the run cannot finish: ${cause}`);
}

/** Stores each run as a watcher would: its files, then its markers, then its list. */
export async function putRuns(
  client: DropmeshClient,
  results: Results,
  { producer, copies, retries }: UploadOptions,
  markers: Markers,
  { files, folders, skipped }: Sources,
  send: Send,
): Promise<void> {
  const { marked, misplaced } = markers.survey(files.map(({ filename }) => filename));
  const byRun = groupBy(files, ({ filename }) => markers.runOf(filename));
  const loose = byRun.get(undefined) ?? [];
  if (
    marked.size + misplaced.size === 0 &&
    (byRun.size <= Number(loose.length > 0) || loose.some(({ filename }) => markers.hasMarkerName(filename)))
  )
    throw unfinished(`no subfolder has ${markers.label}; give the run's folder by its name, or use --filename`);
  await send(loose);
  const [isTemporary, isHousekeeping] = [ignoreMatcher(temporaryNames, []), ignoreMatcher(housekeepingNames, [])];

  async function putRun(name: string, all: LocalFile[]): Promise<void> {
    if (!marked.has(name)) throw unfinished(misplaced.get(name) ?? `its folder has no ${markers.label} yet`);
    const isInside = (path: string): boolean => path.startsWith(`${name}/`);
    const leftover = all.find(
      ({ filename, path }) =>
        isRsyncDraft(path) ||
        filename
          .slice(name.length + 1)
          .split('/')
          .some((part) => isTemporary(part, part) && !isHousekeeping(part, part) && !markers.isSpeltOut(part)),
    );
    const obstacle = leftover
      ? `${leftover.filename} has a temporary name`
      : skipped.find(isInside)?.concat(' cannot be sent');
    if (obstacle) throw unfinished(obstacle);
    const stored: FileInfo[] = [];
    for (const closing of [false, true]) {
      const some = all.filter(({ filename }) => markers.isMarker(filename) === closing);
      const sent = await send(some);
      const lacking = some.find(({ filename }) => !sent.has(filename));
      if (lacking) throw unfinished(`${lacking.filename} was not stored`);
      for (const file of sent.values()) stored.push(file);
    }
    const pathOf = (filename: string): string => filename.slice(name.length + 1);
    const entries = stored.map(({ filename, timestamp, size, sha256 }) => {
      return {
        path: pathOf(filename),
        timestamp,
        size: size ?? 0,
        sha256: sha256 ?? '',
        marker: markers.isMarker(filename),
      };
    });
    const request = { producer, name, copies, files: entries, folders: folders.filter(isInside).map(pathOf) };
    const run = await retrying(retries, () => client.closeRun(request));
    if (run.state !== 'complete') throw whyNotWhole(run);
    const line = `closed ${run.id} ${name}/ with ${counted(run.files, 'file')}, ${formatSize(run.size)}`;
    await results.done({ id: run.id, producer, filename: `${name}/`, run }, 'closed', line);
  }

  for (const [name, all] of byRun)
    if (name !== undefined) await putRun(name, all).catch((error) => results.failed({ filename: `${name}/` }, error));
}
