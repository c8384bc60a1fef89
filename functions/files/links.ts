import { admitLink, labelOf, signLink } from '../../shared/access/link.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { type Content, downloadName, findContent, unlessBehind } from '../../shared/files/content.ts';
import { type App, type Checked, isBrowser, serveRoutes } from '../../shared/http/server/app.ts';
import { encodePart } from '../../shared/http/server/path.ts';
import { scopeOf } from '../../shared/protocol/scope.ts';
import type { FileMention } from '../../shared/protocol/status.ts';
import { checkComplete } from '../../shared/runs/check.ts';
import { findRun } from '../../shared/runs/find.ts';
import { checksumsOf } from '../../shared/runs/list.ts';
import { writeAudit } from '../../shared/store/audit.ts';
import type { Store } from '../../shared/store/store.ts';
import type { Archives } from './archive.ts';
import { type ContentContext, sendContent } from './content.ts';
import { checkVisible, type FileRequest } from './find.ts';
import { headersInFolder, partsOf, redirectToFolder, sendFolderPage } from './folder-page.ts';
import { RunTrees } from './run-trees.ts';
import { sendChecksums } from './runs.ts';

/** The link is all that opens the file, so a page elsewhere, such as a genome browser, may read it too. */
const anyOrigin = { 'access-control-allow-origin': '*', 'access-control-expose-headers': '*' };

export function serveLinks(node: ContentContext, archives: Archives, app: App): App {
  const { access, database } = node;
  const trees = new RunTrees(node);

  /** A restore gives a file a new id, and its links hold. */
  async function findRestored(request: FileRequest, id: string): Promise<Content> {
    let restoredAs: string | null | undefined;
    return findContent(node, id, (store, file) => {
      // Whoever has a key's secret can sign any link for it.
      checkVisible(node, store, request, file);
      ({ restoredAs } = file);
    }).catch((error) => (restoredAs ? findRestored(request, restoredAs) : unlessBehind(node, error)));
  }

  async function findSubject(store: Store, request: Checked<'addLink'>): Promise<FileMention> {
    const { caller, body } = request;
    if (body.file)
      return (await findContent(node, body.file, (store, file) => checkVisible(node, store, request, file))).info;
    const run = await findRun(node, store, body.run as string, scopeOf(caller));
    await checkComplete(node, store, run);
    return { id: run.id, producer: run.producer, filename: `${run.name}/` };
  }

  async function addLink(request: Checked<'addLink'>): Promise<{ path: string; expiresAt: string }> {
    const { c, caller, body } = request;
    const store = await database.open();
    const ends = Math.min(body.expires(store.now.getTime()), caller.key?.expiresAt ?? Infinity);
    if (ends <= store.now.getTime()) throw new DropmeshError('bad_request', 'expires is in the past');
    const file = await findSubject(store, request);
    const signed = signLink(access, caller, { kind: body.run ? 'run' : 'file', id: file.id, expiresAt: ends });
    const expiresAt = new Date(ends).toISOString();
    const detail = `${labelOf(signed)} until ${expiresAt}`;
    await writeAudit(store, [{ actor: access.actorOf(c, caller), action: 'share', file, detail }]);
    node.metrics.links.inc();
    c.header('cache-control', 'no-store');
    return { path: `/links/${signed}/${body.run ? '' : encodePart(downloadName(file))}`, expiresAt };
  }

  async function openLink({ c }: Checked<'openLink'>): Promise<Response> {
    const [signed, path] = partsOf(c);
    const { kind, id, expiresAt, caller } = await admitLink(access, c, signed);
    const store = await database.open();
    if (expiresAt <= store.now.getTime()) throw new DropmeshError('forbidden', 'this link has expired');
    const send = (content: Content): Promise<Response> =>
      sendContent(node, { c, caller }, content, {
        headers: {
          ...(kind === 'run' ? headersInFolder(content.info) : { 'cache-control': 'private, no-cache' }),
          ...anyOrigin,
        },
        detail: labelOf(signed),
      });
    const other = (): DropmeshError => new DropmeshError('not_found', 'this link opens nothing of that name');
    if (kind === 'file') {
      const content = await findRestored({ c, caller }, id);
      if (path && path !== downloadName(content.info)) throw other();
      return send(content);
    }
    if (path === undefined) return redirectToFolder(c);
    const run = await findRun(node, store, id, scopeOf(caller));
    if (path === '' && c.req.query('zip') !== undefined)
      return archives.sendRun({ c, caller }, store, run, labelOf(signed));
    const { files, levels } = await trees.of(store, run);
    const [fileId, level] = [files.get(path), levels.get(path)];
    if (fileId) return send(await findRestored({ c, caller }, fileId));
    if (path === 'SHA256SUMS') return sendChecksums(c, await checksumsOf(node, store, run));
    if (!level) return levels.has(`${path}/`) ? redirectToFolder(c) : Promise.reject(other());
    // A program that copies the folder would pass over a file that has gone.
    await checkComplete(node, store, run);
    return sendFolderPage(c, `${run.name}/${path}`, { ...level, hasArchive: path === '' && isBrowser(c) });
  }

  return serveRoutes(node, { addLink, openLink }, app);
}
