import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { decodeCursor, encodeCursor, pagesOf } from '../../shared/base/paging.ts';
import { NameFinder } from '../../shared/files/name-finder.ts';
import { listNames } from '../../shared/files/names.ts';
import { type App, type Checked, isBrowser, type RequestContext, serveRoutes } from '../../shared/http/server/app.ts';
import { Filename, Producer } from '../../shared/protocol/file.ts';
import { NamePosition, type TreePage, type VersionsPage } from '../../shared/protocol/names.ts';
import { inScope, scopeOf } from '../../shared/protocol/scope.ts';
import { type ContentContext, sendContent } from './content.ts';
import { headersInFolder, partsOf, redirectToFolder, sendFolderPage } from './folder-page.ts';

type TreeRequest = Pick<Checked<'getTree'>, 'c' | 'caller' | 'query'>;

/** rclone and wget read pages of links, but do not ask for them. */
function wantsLinks(c: RequestContext): boolean {
  return isBrowser(c) || /^(rclone|wget)/i.test(c.req.header('user-agent') ?? '');
}

export function serveTree(node: ContentContext, app: App): App {
  const names = new NameFinder(node);

  async function readPage(
    { c, caller, query }: TreeRequest,
    cursor: string | undefined,
    producer?: string,
    prefix = '',
  ): Promise<TreePage> {
    const after = cursor ? decodeCursor(v.strictTuple([v.string()]), cursor) : undefined;
    const search = { producer, prefix, delimiter: '/', within: scopeOf(caller), after, limit: query.limit };
    const { rows, next } = await listNames(node, await node.database.open(), search);
    // rclone passes over a link that fails, and reports success.
    const absent = wantsLinks(c) && rows.find(({ file }) => file && !file.storedAt);
    if (absent) throw new DropmeshError('behind', `no node that answers holds ${absent.name} whole`);
    const start = prefix.lastIndexOf('/') + 1;
    return {
      folders: rows.flatMap(({ name, file }) => (file ? [] : producer ? name.slice(start, -1) : name)),
      files: rows.flatMap(({ name, file }) => (file ? { name: name.slice(start), ...file } : [])),
      next: next ? encodeCursor(next) : null,
    };
  }

  function isEmpty({ folders, files, next }: TreePage): boolean {
    return folders.length + files.length === 0 && !next;
  }

  async function list(request: TreeRequest, producer?: string, prefix = ''): Promise<TreePage | Response> {
    const { c, query } = request;
    const first = await readPage(request, query.cursor, producer, prefix);
    if (producer && !query.cursor && isEmpty(first)) throw new DropmeshError('not_found', 'no file is in this folder');
    c.header('vary', 'accept, user-agent');
    if (!wantsLinks(c)) return first;
    const { next } = first;
    const rest = next ? pagesOf((cursor = next) => readPage(request, cursor, producer, prefix)) : [];
    return sendFolderPage(c, producer ? `${producer}/${prefix}` : 'dropmesh', first, rest);
  }

  async function getTree(request: TreeRequest): Promise<TreePage | Response> {
    const { c, caller } = request;
    const [producer, filename] = partsOf(c);
    if (filename === undefined) return redirectToFolder(c);
    const missing = (): DropmeshError =>
      new DropmeshError('not_found', 'no file has this name; a folder needs a final /');
    if (!v.is(Producer, producer)) throw missing();
    if (filename === '' || filename.endsWith('/')) return list(request, producer, filename);
    const isVisible = inScope(caller, { producer, filename });
    if (!isVisible) node.access.noteRefusal(c, "the name is outside the key's scope");
    const content = isVisible && v.is(Filename, filename) && (await names.findContent({ producer, filename }));
    if (content) return sendContent(node, request, content, { headers: headersInFolder(content.info) });
    if (isBrowser(c) && !isEmpty(await readPage(request, undefined, producer, `${filename}/`)))
      return redirectToFolder(c);
    throw missing();
  }

  async function listProducers(request: Checked<'listProducers'>): Promise<TreePage | Response> {
    const { producer, prefix, cursor } = request.query;
    if (prefix && !producer) throw new DropmeshError('bad_request', 'prefix needs a producer');
    return producer ? readPage(request, cursor, producer, prefix) : list(request);
  }

  async function listVersions({ caller, query }: Checked<'listVersions'>): Promise<VersionsPage> {
    const { producer, filename, limit, cursor } = query;
    const after = cursor ? decodeCursor(NamePosition, cursor) : undefined;
    // A name comes before all others that start with it.
    const search = { producer, prefix: filename, versions: true, within: scopeOf(caller), after, limit };
    const { rows, next } = await listNames(node, await node.database.open(), search);
    return {
      files: rows.flatMap(({ name, file }) => (file && name === filename ? file : [])),
      next: next?.[0] === filename ? encodeCursor(next) : null,
    };
  }

  return serveRoutes(node, { listProducers, getTree, listVersions }, app);
}
