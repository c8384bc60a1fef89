import * as v from 'valibot';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { type ReadContext, Reader } from '../files/reader.ts';
import { FileEntry, FolderEntry, ListHeader, toLines } from '../protocol/runs.ts';
import type { Store } from '../store/store.ts';
import type { Run } from './find.ts';

/** Some consecutive lines of a list. */
export interface ListPage {
  /** Only the first has it. */
  header?: ListHeader;
  files: FileEntry[];
  folders: string[];
  /** The offset of the page that follows. */
  next: number | undefined;
}

const Line = v.pipe(v.string(), v.parseJson(), v.union([FileEntry, FolderEntry, ListHeader]));
const lineFeed = 10;

export function encodeList(files: FileEntry[], folders: string[], copies: number): Buffer {
  const size = files.reduce((total, file) => total + file.size, 0);
  const header: ListHeader = { format: 1, files: files.length, size, copies };
  const inOrder = files
    .map(({ path, id, size, sha256, marker }) => ({ path, id, size, sha256, marker: marker || undefined }))
    .sort((a, b) => Number(!a.marker) - Number(!b.marker) || (a.path < b.path ? -1 : 1));
  return toLines([header, ...inOrder, ...folders.toSorted().map((folder) => ({ folder }))]);
}

export function bytesOfList(node: ReadContext, store: Store, run: Run, offset = 0): AsyncGenerator<Buffer> {
  return new Reader(node, store, { ...run }).bytes(offset, run.layout.size, 0);
}

/** The list from a line's offset on. A page holds up to `lines` of them. */
export function pagesOfList(
  node: ReadContext,
  store: Store,
  run: Run,
  offset = 0,
  lines: number = limits.cataloguePage,
): AsyncGenerator<ListPage> {
  return decodeList(bytesOfList(node, store, run, offset), run.layout.size, offset, lines);
}

function unreadable(): DropmeshError {
  return new DropmeshError('damaged', 'its list is not in a format that this release reads');
}

/** `pieces` are the bytes from `offset` on, of a list that has `size` in all. */
export async function* decodeList(
  pieces: AsyncIterable<Buffer>,
  size: number,
  offset: number,
  lines: number,
): AsyncGenerator<ListPage> {
  let page: ListPage = { files: [], folders: [], next: undefined };
  let rest: Buffer = Buffer.alloc(0);
  // What the header has announced, and no line has brought yet. Only a reading from the start knows.
  let due: Pick<ListHeader, 'files' | 'size'> | undefined;
  for await (const bytes of pieces) {
    rest = Buffer.concat([rest, bytes]);
    for (let end = rest.indexOf(lineFeed); end >= 0; end = rest.indexOf(lineFeed)) {
      const { success, output: line } = v.safeParse(Line, rest.toString('utf8', 0, end));
      if (!success || 'format' in line !== (offset === 0)) throw unreadable();
      if ('path' in line) {
        page.files.push(line);
        due &&= { files: due.files - 1, size: due.size - line.size };
      } else if ('folder' in line) page.folders.push(line.folder);
      else due = page.header = line;
      rest = rest.subarray(end + 1);
      offset += end + 1;
      if (page.files.length + page.folders.length < lines || offset === size) continue;
      yield { ...page, next: offset };
      page = { files: [], folders: [], next: undefined };
    }
    if (rest.length > limits.unmeteredBodyBytes) throw unreadable();
  }
  if (offset === 0 || rest.length > 0 || due?.files || due?.size) throw unreadable();
  yield page;
}

export async function readListPage(...from: Parameters<typeof pagesOfList>): Promise<ListPage> {
  const pages = pagesOfList(...from);
  const { value } = await pages.next();
  await pages.return(undefined);
  return value;
}

/** As sha256sum writes it: a leading backslash says that the name has escapes. */
export function checksumLine({ sha256, path }: Pick<FileEntry, 'sha256' | 'path'>): string {
  const escaped = path.replaceAll('\\', '\\\\').replaceAll('\n', '\\n').replaceAll('\r', '\\r');
  // A lone dash would stand for standard input.
  return `${escaped === path ? '' : '\\'}${sha256}  ${path === '-' ? './-' : escaped}\n`;
}

export async function checksumsOf(node: ReadContext, store: Store, run: Run): Promise<Buffer> {
  const pieces: Buffer[] = [];
  for await (const { files } of pagesOfList(node, store, run))
    pieces.push(Buffer.from(files.map(checksumLine).join('')));
  return Buffer.concat(pieces);
}
