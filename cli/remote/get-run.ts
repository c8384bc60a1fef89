import { DropmeshError } from '../../shared/base/errors.ts';
import { faultOf } from '../../shared/disk/safe-paths.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import type { RunInfo } from '../../shared/protocol/runs.ts';
import type { Remote } from './download.ts';
import type { Placed, Renaming } from './layout.ts';
import type { OutFolder } from './out-folder.ts';
import type { Results } from './results.ts';
import { contentsOf, whyNotWhole } from './runs.ts';

/** Whoever watches the folder for a marker finds it only beside the whole run. */
export async function getRun(
  { client }: Remote,
  results: Results,
  folder: OutFolder,
  run: RunInfo,
  save: (files: Placed[]) => Promise<void>,
  rename: Renaming | undefined,
): Promise<void> {
  if (run.state !== 'complete') throw whyNotWhole(run);
  const contents = await contentsOf(client, run);
  const [files, markers]: [Placed[], Placed[]] = [[], []];
  for (const { path, sha256, marker, file } of contents.files) {
    if (file?.sha256 !== sha256 || file.state === 'deleted') throw whyNotWhole(await client.run(run.id));
    const wanted = `${run.name}/${path}`;
    (marker ? markers : files).push({ ...(file as FileInfo), path: wanted, wanted });
  }
  const folders = contents.folders.map((path) => `${run.name}/${path}/`);
  const all = [...[...files, ...markers].map((file) => file.path), ...folders];
  for (const path of all) {
    const fault = faultOf(path.replace(/\/$/, ''), rename !== undefined);
    if (fault) throw new DropmeshError('conflict', `${path} cannot be saved, as ${fault}`);
  }
  const paths = rename?.(all);
  for (const file of [...files, ...markers]) file.path = paths?.get(file.path) ?? file.path;
  folder.beforeFirstChange(async () => {
    for (const marker of markers)
      await folder.takeBack(marker, rename ? await folder.placeFor(marker, marker.path) : marker.path);
  });
  await save(files);
  for (const path of folders) await folder.makeFolder((paths?.get(path) ?? path).slice(0, -1));
  if (results.allWell) await save(markers);
  else
    results.note(`the run is not whole here, so ${markers.length > 0 ? 'its marker was not saved' : 'do not use it'}`);
}
