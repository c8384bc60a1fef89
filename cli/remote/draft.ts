import { constants, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import type { FileInfo } from '../../client/index.ts';
import { hasCode } from '../../shared/errors.ts';
import { chunksAt, entryAt, setMtime, writeAt } from '../../shared/local-paths.ts';
import { Download, type Origin } from './download.ts';
import type { Meter } from './progress.ts';

/** Brings the draft to the whole, verified file, on disk and with its mtime. Resolves with its inode. */
export async function fillDraft(origin: Origin, file: FileInfo, path: string, meter: Meter): Promise<number> {
  const old = await entryAt(path);
  // Writing through a link of either kind would change another file. Without a hash, old bytes cannot be checked.
  const resumable = old?.isFile() && old.nlink === 1 && old.size > 0 && file.sha256 !== null;
  if (old && !resumable) rmSync(path);
  const download = new Download(file, meter);
  const handle = await open(path, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW);
  try {
    if (resumable) await download.skip(chunksAt(path));
    await download.run(origin, (chunk, position) => writeAt(handle, chunk, position));
    if (file.mtime) await setMtime(handle, Date.parse(file.mtime));
    await handle.sync();
    return (await handle.stat()).ino;
  } catch (error) {
    const wrong = hasCode(error, 'bad_checksum');
    if (wrong || download.position === 0 || hasCode(error, 'deleted')) rmSync(path, { force: true });
    if (!wrong || !resumable) throw error;
  } finally {
    await handle.close();
  }
  // The fault may have been in the old bytes.
  return fillDraft(origin, file, path, meter);
}
