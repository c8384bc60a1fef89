import type { FileInfo } from '../../client/index.ts';
import { groupBy } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { faultOf, partsOf } from '../../shared/disk/safe-paths.ts';
import { producersOf } from './select.ts';

/** A file, and its path below the output folder, with `/`. */
export type Placed = FileInfo & { path: string };

function rivalryOf(rivals: Placed[]): string | undefined {
  const [first] = rivals;
  if (rivals.every(({ id, sha256 }) => id === first?.id || (sha256 && sha256 === first?.sha256))) return undefined;
  const producers = producersOf(rivals);
  if (producers.length > 1) return `several producers have it (${producers.join(', ')}), and --producer chooses one`;
  return `other bytes under another name would be saved as ${first?.path} too`;
}

/** Gives each file a path that stays below that folder and that no other file needs, or says why it has none. */
export function layOut(
  files: FileInfo[],
  nameOf: (file: FileInfo) => string,
): { placed: Placed[]; refused: [FileInfo, DropmeshError][] } {
  const refused: [FileInfo, DropmeshError][] = [];
  const refuse = (file: FileInfo, code: 'bad_request' | 'conflict', reason: string): void => {
    refused.push([file, new DropmeshError(code, `not saved, as ${reason}; try: dropmesh get ${file.id} --out FILE`)]);
  };
  const candidates: Placed[] = [];
  const folders = new Set<string>();
  for (const file of files) {
    const name = nameOf(file);
    const parts = partsOf(name);
    const fault = faultOf(name);
    if (fault) {
      refuse(file, 'bad_request', fault);
      continue;
    }
    candidates.push({ ...file, path: parts.join('/') });
    for (let depth = 1; depth < parts.length; depth++) folders.add(parts.slice(0, depth).join('/'));
  }
  const placed: Placed[] = [];
  for (const [path, rivals] of groupBy(candidates, (file) => file.path)) {
    const clash = folders.has(path) ? 'other files need a folder of this name' : rivalryOf(rivals);
    if (clash) for (const { path: _, ...file } of rivals) refuse(file, 'conflict', clash);
    else placed.push(rivals[0]);
  }
  return { placed, refused };
}
