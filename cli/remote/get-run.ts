import { DropmeshError } from '../../shared/base/errors.ts';
import { faultOf } from '../../shared/disk/safe-paths.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import type { RunInfo } from '../../shared/protocol/runs.ts';
import type { Remote } from './download.ts';
import type { Placed } from './layout.ts';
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
): Promise<void> {
  if (run.state !== 'complete') throw whyNotWhole(run);
  const contents = await contentsOf(client, run);
  const [files, markers]: [Placed[], Placed[]] = [[], []];
  for (const { path, sha256, marker, file } of contents.files) {
    if (file?.sha256 !== sha256 || file.state === 'deleted') throw whyNotWhole(await client.run(run.id));
    (marker ? markers : files).push({ ...(file as FileInfo), path: `${run.name}/${path}` });
  }
  const folders = contents.folders.map((path) => `${run.name}/${path}`);
  for (const path of [...[...files, ...markers].map((file) => file.path), ...folders]) {
    const fault = faultOf(path);
    if (fault) throw new DropmeshError('conflict', `${path} cannot be saved, as ${fault}`);
  }
  folder.beforeFirstChange(async () => {
    for (const marker of markers) await folder.takeBack(marker, marker.path);
  });
  await save(files);
  for (const path of folders) await folder.makeFolder(path);
  if (results.allWell) await save(markers);
  else
    results.note(`the run is not whole here, so ${markers.length > 0 ? 'its marker was not saved' : 'do not use it'}`);
}
