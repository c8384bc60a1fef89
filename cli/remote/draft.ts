import type { FileInfo } from '../../client/index.ts';
import { hasCode } from '../../shared/base/errors.ts';
import { Draft } from '../../shared/disk/durable.ts';
import { chunksAt } from '../../shared/disk/safe-paths.ts';
import { Download, type Remote } from './download.ts';
import type { Meter } from './progress.ts';

/** Brings the draft to the whole, verified file, on disk and with its mtime. */
export async function fillDraft(remote: Remote, file: FileInfo, path: string, meter: Meter): Promise<Draft> {
  // Without a hash, old bytes cannot be checked.
  const draft = await Draft.open(path, file.sha256 === null ? 0 : Infinity);
  const download = new Download(file, meter);
  try {
    if (draft.size > 0) await download.skip(chunksAt(path));
    await download.run(remote, (chunk, position) => draft.write(chunk, position));
    await draft.sync(file.mtime ? Date.parse(file.mtime) : undefined);
    return draft;
  } catch (error) {
    const wrong = hasCode(error, 'bad_checksum');
    if (wrong || download.position === 0 || hasCode(error, 'deleted')) await draft.remove();
    if (!wrong || draft.size === 0) throw error;
  } finally {
    await draft.close();
  }
  // The fault may have been in the old bytes.
  return fillDraft(remote, file, path, meter);
}
