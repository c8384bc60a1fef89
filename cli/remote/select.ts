import * as v from 'valibot';
import type { DropmeshClient, FileInfo, FilesPage, FilesQuery } from '../../client/index.ts';
import { groupBy } from '../../shared/base/arrays.ts';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { pagesOf } from '../../shared/base/paging.ts';
import { FileId } from '../../shared/protocol/file.ts';
import { usageError } from '../flags/command.ts';
import { warn } from './output.ts';
import type { Results } from './results.ts';

const olderRelease = 'this node runs an older release, and lists only its own files';

export function checkSelection(operands: string[], prefix: string | undefined, run: string | undefined): void {
  if ([operands[0], prefix, run].filter((given) => given !== undefined).length !== 1)
    throw usageError('give either ids and names, or --prefix, or --run');
  // To a node, an empty name is no filter at all.
  if (operands.includes('')) throw usageError('a name must not be empty');
}

export function producersOf(files: FileInfo[]): string[] {
  return [...new Set(files.map((file) => file.producer))].sort();
}

/** Which files a name can stand for. */
export interface Among {
  stored?: boolean;
  /** Those of the deleted ones that pass this. */
  deleted?(file: FileInfo): boolean;
  /** Only if they were deleted since then. */
  since?: number;
}

/** Looks files up by name, in the whole mesh or in one node. */
export class Finder {
  readonly #client: DropmeshClient;
  readonly #producer: string | undefined;
  readonly #scope: FilesQuery['scope'];
  readonly #among: Among;
  /** The last thing that was said about what the lists do not cover. */
  #caveat: string | undefined;
  #silent: string[] = [];

  constructor(
    client: DropmeshClient,
    producer: string | undefined,
    scope: FilesQuery['scope'],
    among: Among = { stored: true },
  ) {
    this.#among = among;
    this.#client = client;
    this.#producer = producer;
    this.#scope = scope;
  }

  /** Pages of up to `limit` files in all, the last one stored first, and each file once. */
  async *pages(query: FilesQuery, limit = Infinity): AsyncGenerator<FileInfo[]> {
    const scope = query.state === 'receiving' ? 'node' : this.#scope;
    const seen = new Set<string>();
    const read = (cursor?: string): Promise<FilesPage> =>
      this.#client.list({
        ...query,
        producer: this.#producer,
        scope,
        limit: Math.min(limit - seen.size, limits.page),
        cursor,
      });
    for await (const page of pagesOf(read)) {
      if (scope === 'mesh' || this.#scope === 'node') this.#tell(page);
      const files = page.files.filter(({ id }) => !seen.has(id)).slice(0, limit - seen.size);
      for (const { id } of files) seen.add(id);
      yield files;
      if (seen.size >= limit) return;
    }
  }

  #tell({ silent, behind }: FilesPage): void {
    this.#silent = silent ?? [];
    let caveat = behind?.message;
    if (silent?.length) caveat = `no answer from ${silent.join(', ')}, so this covers what the other nodes know`;
    else if (!silent && behind === undefined) caveat = olderRelease;
    if (caveat && caveat !== this.#caveat) warn(caveat);
    this.#caveat = caveat;
  }

  async #find(query: FilesQuery): Promise<FileInfo[]> {
    const { stored, deleted, since } = this.#among;
    const found = new Map((stored ? await this.#stored(query) : []).map((file) => [file.id, file]));
    if (!deleted) return [...found.values()];
    for await (const files of this.pages({
      ...query,
      state: 'deleted',
      since: since === undefined ? since : new Date(since),
    }))
      for (const file of files.filter(deleted)) found.set(file.id, file);
    return [...found.values()];
  }

  async #stored(query: FilesQuery): Promise<FileInfo[]> {
    const found = new Map<string, FileInfo>();
    for await (const files of this.pages(query)) for (const file of files) found.set(file.id, file);
    // Such a node lists a damaged file as unfinished, which would pass off an older version as the newest.
    if (this.#caveat === olderRelease) {
      for await (const files of this.pages({ ...query, state: 'receiving' }))
        for (const file of files) if (file.storedAt) found.set(file.id, file);
    }
    return [...found.values()];
  }

  /** "No such file" is an answer only if every node gave it. */
  #nothing(what: string): DropmeshError {
    const { stored, since } = this.#among;
    const when = since === undefined ? '' : `since ${new Date(since).toISOString()} `;
    const message = `no file ${this.#producer ? `of ${this.#producer} ` : ''}${stored ? '' : `that was deleted ${when}`}has ${what}`;
    if (this.#silent.length === 0) return new DropmeshError('not_found', message);
    return new DropmeshError('behind', `on the nodes that answered (${this.#silent.join(', ')} did not), ${message}`);
  }

  /** The file with this id, or else every version of this name. */
  async named(name: string): Promise<FileInfo[]> {
    const mayBeId = v.is(FileId, name.toLowerCase());
    const file =
      mayBeId &&
      (await this.#client.file(name).catch((error) => !hasCode(error, 'not_found') && Promise.reject(error)));
    if (file && file.producer === (this.#producer ?? file.producer)) return [file];
    const versions = await this.#find({ filename: name });
    const producers = producersOf(versions);
    if (producers.length === 0) throw this.#nothing(mayBeId ? 'this id' : 'this name; a folder needs --prefix');
    if (producers.length === 1) return versions;
    throw new DropmeshError(
      'conflict',
      `several producers have this name (${producers.join(', ')}); choose with --producer`,
    );
  }

  /** What a command's operands, or its prefix, stand for. A name that stands for nothing is one of its failures. */
  async selected(
    results: Results,
    names: string[],
    prefix: string | undefined,
    check?: (versions: FileInfo[]) => void,
  ): Promise<FileInfo[]> {
    if (prefix !== undefined) return this.tree(prefix);
    const files = new Map<string, FileInfo>();
    await results.each(
      [...new Set(names)].map((filename) => ({ filename })),
      async ({ filename }) => {
        const versions = await this.named(filename);
        check?.(versions);
        for (const version of versions) files.set(version.id, version);
      },
    );
    return [...files.values()];
  }

  /** Every version of every name that starts with the prefix, in order of name. */
  async tree(prefix: string): Promise<FileInfo[]> {
    const files = await this.#find({ prefix });
    if (files.length === 0) throw this.#nothing(`a name that starts with "${prefix}"`);
    return files.sort((a, b) => (a.filename < b.filename ? -1 : Number(a.filename > b.filename)));
  }
}

/** Those of the files that had been sent by then, and not yet deleted. */
export function asOf(files: FileInfo[], at: number): FileInfo[] {
  const isThere = ({ timestamp, deletedAt }: FileInfo): boolean =>
    Date.parse(timestamp) <= at && (deletedAt === null || Date.parse(deletedAt) > at);
  return files.filter(isThere);
}

/** The latest version of each name of each producer, by the producer's clock: a node may get them in any order. */
export function newest(files: FileInfo[]): FileInfo[] {
  const names = groupBy(files, ({ producer, filename }) => JSON.stringify([producer, filename]));
  return [...names.values()].map((versions) => versions.reduce((a, b) => (b.timestamp > a.timestamp ? b : a)));
}
