import { KiB } from '../../shared/base/limits.ts';
import { piecesOf, type Stamp } from '../scan/source.ts';
import type { Drop } from './drop.ts';

// Few programs sync what they write, so a source can be read, stored, and then lose its bytes in a power cut. What is
// left must not be taken for a newer version. Syncing each source would rule that out, but would slow small files.

const blockBytes = 4 * KiB;
const zeros = Buffer.alloc(blockBytes);

function hasEmptyBlock(path: string, stamp: Stamp): boolean {
  for (const bytes of piecesOf(path, stamp)) {
    for (let at = 0; at < bytes.length; at += blockBytes) {
      const block = bytes.subarray(at, at + blockBytes);
      if (block.equals(zeros.subarray(0, block.length))) return true;
    }
  }
  return false;
}

/**
 * For a source that differs from what an earlier start of the watcher read: whether nobody has written to it since,
 * and it is shorter or has a block that never reached the disk.
 */
export function isRemnant({ record, moved, inherited }: Drop, path: string, now: Stamp): boolean {
  const read = record.stamp;
  // The move into the hold has changed its ctime, so there the mtime is all that tells.
  const untouched = now.ino === read.ino && (moved ? now.mtimeMs === read.mtimeMs : now.ctimeMs <= read.ctimeMs);
  if (!inherited || !untouched || record.timestamp === 0) return false;
  try {
    return now.size < read.size || (now.size === read.size && hasEmptyBlock(path, now));
  } catch {
    // It is changing, or cannot be read. Sending it will say so.
    return false;
  }
}
