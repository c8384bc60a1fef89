import * as v from 'valibot';
import type { DropmeshClient, FileInfo, FilesQuery } from '../../client/index.ts';
import { groupBy } from '../../shared/collections.ts';
import { DropmeshError, hasCode } from '../../shared/errors.ts';
import { FileId } from '../../shared/protocol/file.ts';
import { usageError } from '../command.ts';

export function checkSelection(operands: string[], prefix: string | undefined): void {
  if (operands.length > 0 === (prefix !== undefined)) throw usageError('give either ids and names, or --prefix');
  // To a node, an empty name is no filter at all.
  if (operands.includes('')) throw usageError('a name must not be empty');
}

/** The list of complete files alone would pass off an older version as the newest while the node mends the newer. */
async function findStored(client: DropmeshClient, query: FilesQuery): Promise<FileInfo[]> {
  const found = new Map<string, FileInfo>();
  for (const state of ['receiving', 'complete'] as const) {
    for await (const file of client.files({ ...query, state })) {
      if (file.storedAt || file.heldBy.length > 0) found.set(file.id, file);
    }
  }
  return [...found.values()];
}

function nothing(what: string, producer: string | undefined): DropmeshError {
  return new DropmeshError('not_found', `no file ${producer ? `of ${producer} ` : ''}has ${what}`);
}

export function producersOf(files: FileInfo[]): string[] {
  return [...new Set(files.map((file) => file.producer))].sort();
}

/** The file with this id, or else every version of this name. */
export async function findNamed(client: DropmeshClient, name: string, producer?: string): Promise<FileInfo[]> {
  const mayBeId = v.is(FileId, name.toLowerCase());
  let miss = nothing(mayBeId ? 'this id' : 'this name; a folder needs --prefix', producer);
  try {
    const file = mayBeId && (await client.file(name));
    if (file && file.producer === (producer ?? file.producer)) return [file];
  } catch (error) {
    if (!hasCode(error, 'not_found')) throw error;
    // It names the nodes that did not answer.
    miss = error as DropmeshError;
  }
  const versions = await findStored(client, { filename: name, producer });
  const producers = producersOf(versions);
  if (producers.length === 0) throw miss;
  if (producers.length === 1) return versions;
  throw new DropmeshError(
    'conflict',
    `several producers have this name (${producers.join(', ')}); choose with --producer`,
  );
}

/** Every version of every name that starts with the prefix, in order of name. */
export async function findTree(client: DropmeshClient, prefix: string, producer?: string): Promise<FileInfo[]> {
  const files = await findStored(client, { prefix, producer });
  if (files.length === 0) throw nothing(`a name that starts with "${prefix}"`, producer);
  return files.sort((a, b) => (a.filename < b.filename ? -1 : Number(a.filename > b.filename)));
}

/** The latest version of each name of each producer, by the producer's clock: a node may get them in any order. */
export function newest(files: FileInfo[]): FileInfo[] {
  const names = groupBy(files, ({ producer, filename }) => JSON.stringify([producer, filename]));
  return [...names.values()].map((versions) => versions.reduce((a, b) => (b.timestamp > a.timestamp ? b : a)));
}
