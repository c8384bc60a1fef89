import type { FileInfo } from '../../client/index.ts';
import { groupBy } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { escapeForWindows, portablePaths } from '../../shared/disk/portable-names.ts';
import { faultOf, partsOf } from '../../shared/disk/safe-paths.ts';
import { foldersAbove } from '../../shared/protocol/runs.ts';
import { producersOf } from './select.ts';

/** A file, and its path below the output folder, with `/`. `wanted` is the path before any change for this system. */
export type Placed = FileInfo & { path: string; wanted: string };

/** Gives paths the names under which the output folder can hold them. */
export type Renaming = (paths: string[]) => Map<string, string>;

/** macOS takes any character, but like Windows it ignores case. */
export function renamingFor(isPortable: boolean): Renaming | undefined {
  if (isPortable || process.platform === 'win32') return (paths) => portablePaths(paths, escapeForWindows);
  return process.platform === 'darwin' ? (paths) => portablePaths(paths, (part) => part) : undefined;
}

export interface Layout {
  placed: Placed[];
  refused: [FileInfo, DropmeshError][];
  /** The paths that are both a file and a folder, each with the kind that is older and so left out. */
  clashes: Map<string, 'file' | 'folder'>;
}

function rivalryOf(rivals: Placed[]): string | undefined {
  const [first] = rivals;
  if (rivals.every(({ id, sha256 }) => id === first?.id || (sha256 && sha256 === first?.sha256))) return undefined;
  const producers = producersOf(rivals);
  if (producers.length > 1) return `several producers have it (${producers.join(', ')}), and --producer chooses one`;
  return `other bytes under another name would be saved as ${first?.path} too`;
}

/** Gives each file a path that stays below that folder and that no other file needs, or says why it has none. */
export function layOut(files: FileInfo[], nameOf: (file: FileInfo) => string, rename?: Renaming): Layout {
  const { refused, clashes }: Omit<Layout, 'placed'> = { refused: [], clashes: new Map() };
  const refuse = (file: FileInfo, code: 'bad_request' | 'conflict', reason: string): void => {
    refused.push([file, new DropmeshError(code, `not saved, as ${reason}; try: dropmesh get ${file.id} --out FILE`)]);
  };
  const candidates: Placed[] = [];
  /** By folder: the newest file in it. */
  const newestIn = new Map<string, FileInfo>();
  for (const file of files) {
    const name = nameOf(file);
    const [path, fault] = [partsOf(name).join('/'), faultOf(name, rename !== undefined)];
    if (fault) {
      refuse(file, 'bad_request', fault);
      continue;
    }
    candidates.push({ ...file, path, wanted: path });
    for (const folder of foldersAbove(path))
      if (file.timestamp > (newestIn.get(folder)?.timestamp ?? '')) newestIn.set(folder, file);
  }
  const chosen: Placed[] = [];
  for (const [path, rivals] of groupBy(candidates, (file) => file.path)) {
    const [[file], inside] = [rivals, newestIn.get(path)];
    // Neither is the newer, if they have one time or two producers.
    const isUndecided = inside && (inside.producer !== file.producer || inside.timestamp === file.timestamp);
    const clash = isUndecided ? 'other files need a folder of this name' : rivalryOf(rivals);
    if (clash) for (const { path: _, wanted: __, ...file } of rivals) refuse(file, 'conflict', clash);
    else chosen.push(file);
    if (inside && !clash) clashes.set(path, file.timestamp > inside.timestamp ? 'folder' : 'file');
  }
  const isLeftOut = ({ path }: Placed): boolean =>
    clashes.get(path) === 'file' || foldersAbove(path).some((folder) => clashes.get(folder) === 'folder');
  const placed = clashes.size > 0 ? chosen.filter((file) => !isLeftOut(file)) : chosen;
  const paths = rename?.(placed.map(({ path }) => path));
  for (const file of placed) file.path = paths?.get(file.path) ?? file.path;
  return { placed, refused, clashes };
}
