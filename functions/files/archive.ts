import { PassThrough, type Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { create as attachment } from 'content-disposition';
import { allFinished, chunk, sum } from '../../shared/base/arrays.ts';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { escapeForWindows, portablePaths } from '../../shared/disk/portable-names.ts';
import { type Content, findContent, stream, writeBytes } from '../../shared/files/content.ts';
import { listNames } from '../../shared/files/names.ts';
import type { Checked } from '../../shared/http/server/app.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import type { ArchiveSummary, NamePosition } from '../../shared/protocol/names.ts';
import { scopeOf } from '../../shared/protocol/scope.ts';
import { checkComplete, traceFiles } from '../../shared/runs/check.ts';
import { findRun, type Run } from '../../shared/runs/find.ts';
import { checksumLine, pagesOfList } from '../../shared/runs/list.ts';
import type { Store } from '../../shared/store/store.ts';
import type { ContentContext } from './content.ts';
import type { FileRequest } from './find.ts';
import { writeZip, type ZipEntry } from './zip.ts';

/** A file with its path in the archive, or with a final `/` and no id, an empty folder. */
type Entry = { path: string } & Partial<Pick<FileInfo, 'id' | 'size' | 'sha256'>>;

/** The folder that an archive has at its top, and what is in that, page by page. */
interface Source {
  name: string;
  pages: AsyncIterable<Entry[]>;
}

const [checksumsName, renamedName] = ['SHA256SUMS', 'RENAMED.txt'];

function lastPartOf(path: string): string {
  return path.replace(/\/$/, '').split('/').at(-1) as string;
}

/** Sends folders and runs as ZIP files. The whole list is made first, so that a missing file is an error and no gap. */
export class Archives {
  readonly #node: ContentContext;
  #entriesHeld = 0;

  constructor(node: ContentContext) {
    this.#node = node;
  }

  async serve(request: Checked<'getArchive'>): Promise<Response | ArchiveSummary> {
    const { producer, folder = '', run, summary } = request.query;
    const [store, within] = [await this.#node.database.open(), scopeOf(request.caller)];
    if (!run === !producer || (run && folder)) throw new DropmeshError('bad_request', 'give either producer or run');
    const prefix = folder.replace(/[^/]$/, '$&/');
    const source = producer
      ? { name: prefix ? lastPartOf(prefix) : producer, pages: this.#inFolder(store, { producer, prefix, within }) }
      : this.#ofRun(store, await findRun(this.#node, store, run as string, within));
    if (summary !== 'true') return this.#send(request, source);
    return this.#withList(source, async (entries, paths) => {
      const files = entries.filter(({ id }) => id);
      const renamed = files.filter(({ path }) => paths.get(path) !== path).length;
      return { name: `${source.name}.zip`, files: files.length, size: sum(files, ({ size }) => size ?? 0), renamed };
    });
  }

  /** `detail` is for the audit. */
  sendRun(request: FileRequest, store: Store, run: Run, detail: string): Promise<Response> {
    return this.#send(request, this.#ofRun(store, run), detail);
  }

  async *#inFolder(store: Store, search: { producer: string; prefix: string; within: object }): Source['pages'] {
    let after: NamePosition | undefined;
    do {
      const { rows, next } = await listNames(this.#node, store, { ...search, after, limit: limits.page });
      yield rows.map(({ name, file }) => {
        if (!file?.storedAt) throw new DropmeshError('behind', `no node that answers holds ${name} whole`);
        // A final slash would make a folder of it.
        const path = name.slice(search.prefix.length).replace(/(?<=^|\/)$/, `_${file.id}`);
        return { path, id: file.id, size: file.size, sha256: file.sha256 };
      });
      after = next;
    } while (after);
  }

  #ofRun(store: Store, run: Run): Source {
    const node = this.#node;
    async function* pages(): Source['pages'] {
      await checkComplete(node, store, run);
      // Last, for whoever watches the folder into which it is unpacked.
      const markers: Entry[] = [];
      for await (const { files, folders } of pagesOfList(node, store, run)) {
        const entries: Entry[] = folders.map((folder) => ({ path: `${folder}/` }));
        for (const { path, size, sha256, marker, id, file } of await traceFiles(node, store, run, files))
          (marker ? markers : entries).push({ path, size, sha256, id: file?.id ?? id });
        yield entries;
      }
      yield markers;
    }
    return { name: lastPartOf(run.name), pages: pages() };
  }

  async #withList<T>(source: Source, use: (entries: Entry[], paths: Map<string, string>) => Promise<T>): Promise<T> {
    const top = source.name.replaceAll('/', '%2F');
    const entries: Entry[] = [];
    try {
      for await (const page of source.pages) {
        entries.push(...page.map((entry) => ({ ...entry, path: `${top}/${entry.path}` })));
        this.#entriesHeld += page.length;
        if (entries.length > limits.runEntries)
          throw new DropmeshError('too_large', `an archive holds at most ${limits.runEntries} files; take subfolders`);
        if (this.#entriesHeld > limits.archivedAtOnce)
          throw new DropmeshError('busy', 'too many large archives are being sent; try again later');
      }
      if (entries.length === 0) throw new DropmeshError('not_found', 'no file is in this folder');
      return await use(entries, portablePaths([checksumsName, renamedName, ...entries.map(({ path }) => path)]));
    } finally {
      this.#entriesHeld -= entries.length;
    }
  }

  #send(request: FileRequest, source: Source, detail = 'archive'): Promise<Response> {
    const { c } = request;
    const headers = {
      'content-type': 'application/zip',
      'content-disposition': attachment(`${escapeForWindows(source.name.replaceAll('/', '%2F'))}.zip`),
      'cache-control': 'no-store',
    };
    const send = (open: () => Writable): Promise<void> =>
      this.#withList(source, async (entries, paths) => {
        if (c.req.method === 'HEAD') open().end();
        else await writeZip(this.#read(request, entries, paths, detail), open());
      });
    return stream(c, this.#node, send, { status: 200, headers });
  }

  async *#read(
    { c, caller }: FileRequest,
    entries: Entry[],
    paths: Map<string, string>,
    detail: string,
  ): AsyncGenerator<ZipEntry> {
    const node = this.#node;
    const [actor, now] = [node.access.actorOf(c, caller), Date.now()];
    const nameOf = (path: string): string => paths.get(path) as string;
    const checksums = entries.map(({ path, sha256 }) => (sha256 ? checksumLine({ sha256, path: nameOf(path) }) : ''));
    yield { name: nameOf(checksumsName), time: now, source: Buffer.from(checksums.join('')) };
    const renamed = entries.flatMap(({ path }) =>
      nameOf(path) === path ? [] : `${JSON.stringify(path)} is here as ${JSON.stringify(nameOf(path))}\r\n`,
    );
    if (renamed.length > 0) yield { name: nameOf(renamedName), time: now, source: Buffer.from(renamed.join('')) };
    const find = async ({ id, path }: Entry): Promise<Content | undefined> =>
      id === undefined
        ? undefined
        : findContent(node, id).catch((error) => {
            throw new DropmeshError('incomplete', `${path}: ${messageOf(error)}`, error);
          });
    for (const some of chunk(entries, limits.smallFilesAtOnce)) {
      for (const [i, content] of (await allFinished(some.map(find))).entries()) {
        const name = nameOf((some[i] as Entry).path);
        if (!content) {
          yield { name, time: now };
          continue;
        }
        const { info: file, layout } = content;
        const time = Date.parse(file.mtime ?? file.timestamp);
        const input = new PassThrough();
        node.audit.noteDownload({ actor, file, isRange: false, detail });
        const written = writeBytes(node, content, 0, layout.size, () => input).catch((error) => input.destroy(error));
        try {
          yield { name, time, source: layout.size > limits.readPieceBytes ? input : await buffer(input) };
        } finally {
          input.destroy();
          await written;
        }
      }
    }
  }
}
