import { constants, createReadStream, lstatSync, rmSync, type Stats } from 'node:fs';
import { open } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { FileInfo } from '../../client/index.ts';
import { hasCode } from '../../shared/errors.ts';
import { MiB } from '../../shared/limits.ts';
import { sha256 } from '../../shared/protocol/file.ts';
import { Download, type Origin } from './download.ts';
import type { Meter } from './progress.ts';

export function isDraftName(name: string): boolean {
  return /^\.dropmesh-[0-9a-f]{32}\.part$/i.test(name);
}

/** Beside the final path, so that a rename finishes it, and the same in every run, so that a later one resumes it. */
export function draftPathOf(file: FileInfo, path: string): string {
  return join(dirname(path), `.dropmesh-${sha256(file.id + basename(path)).slice(0, 32)}.part`);
}

export function entryAt(path: string): Stats | undefined {
  return lstatSync(path, { throwIfNoEntry: false });
}

export function chunksAt(path: string): AsyncIterable<Buffer> {
  return createReadStream(path, { highWaterMark: MiB });
}

/** Brings the draft to the whole, verified file, on disk and with its mtime. Resolves with its inode. */
export async function fillDraft(origin: Origin, file: FileInfo, path: string, meter: Meter): Promise<number> {
  const old = entryAt(path);
  // Writing through a link of either kind would change another file. Without a hash, old bytes cannot be checked.
  const resumable = old?.isFile() && old.nlink === 1 && old.size > 0 && file.sha256 !== null;
  if (old && !resumable) rmSync(path);
  const download = new Download(file, meter);
  const handle = await open(path, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW);
  try {
    if (resumable) await download.skip(chunksAt(path));
    await download.run(origin, async (chunk, position) => {
      for (let at = 0; at < chunk.length; )
        at += (await handle.write(chunk, at, chunk.length - at, position + at)).bytesWritten;
    });
    // Two microseconds on, or rounding could land in the millisecond before. As text, it may be before 1970.
    if (file.mtime) await handle.utimes(new Date(), String((Date.parse(file.mtime) + 0.002) / 1000));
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
