import type { AuditContext } from '../../shared/access/audit-log.ts';
import { allFinished } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { findContent } from '../../shared/files/content.ts';
import type { Deleted } from '../../shared/files/delete.ts';
import { fileDeleter } from '../../shared/files/delete.ts';
import { listMesh } from '../../shared/files/list.ts';
import { proveEverywhere } from '../../shared/files/prove.ts';
import { Restorer } from '../../shared/files/restore.ts';
import type { Caller } from '../../shared/http/server/access.ts';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import { actorOfCall, serveService } from '../../shared/http/server/rpc.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { filesService } from '../../shared/protocol/files-service.ts';
import { olderNodesHeader, restorableHeader } from '../../shared/protocol/listings.ts';
import type { FilesQuery } from '../../shared/protocol/queries.ts';
import { isRunList } from '../../shared/protocol/runs.ts';
import { covers, inScope, isLimited, scopeOf } from '../../shared/protocol/scope.ts';
import type { Handlers } from '../../shared/protocol/service.ts';
import { whyBehind } from '../../shared/store/behind.ts';
import { listChanges } from '../../shared/store/changes.ts';
import { listFragments } from '../../shared/store/list-fragments.ts';
import { readSmallFiles } from '../../shared/store/lookup.ts';
import { checkMember } from '../../shared/store/members.ts';
import { listFiles } from '../../shared/store/select.ts';
import { checkDeletionAllowed, deletedError } from '../../shared/store/tombstones.ts';
import { readUsage } from '../../shared/store/usage.ts';
import { Archives } from './archive.ts';
import { sendContent } from './content.ts';
import { checkVisible, findVisible, idOf } from './find.ts';
import { serveLinks } from './links.ts';
import { serveRuns } from './runs.ts';
import { serveTree } from './tree.ts';

type FilesContext = HttpContext & Uses<'database' | 'peers'> & AuditContext;

/** A key's own scope stands in for the one that a request may name, which must then be no wider. */
function narrowed(query: FilesQuery, caller: Caller): FilesQuery {
  if (!isLimited(caller)) return query;
  if (query.within && !covers(caller, query.within))
    throw new DropmeshError('forbidden', "within is wider than this key's scope");
  return { ...query, within: query.within ?? scopeOf(caller) };
}

/** Lists, counts, serves, proves, deletes and restores files, shows runs and the tree, and makes and opens links. */
export function createFiles(node: FilesContext): App {
  const { database, access } = node;
  const deleteFile = fileDeleter(node);
  const restorer = new Restorer(node);
  const archives = new Archives(node);
  const app = serveRoutes(node, {
    getArchive: (request) => archives.serve(request),
    async listFiles({ query: asked, caller }) {
      const query = narrowed(asked, caller);
      const store = await database.open();
      if (query.scope === 'mesh') return listMesh(node, store, query);
      // Asked first: a node that catches up in between must not vouch for the earlier list.
      const behind = await whyBehind(store);
      return { ...(await listFiles(store, query)), behind };
    },
    getFile: async (request) => (await findVisible(node, request)).info,
    async getContent(request) {
      const content = await findContent(node, idOf(request.c), (store, file) =>
        checkVisible(node, store, request, file),
      );
      return sendContent(node, request, content);
    },
    async getProof(request) {
      const { store, info } = await findVisible(node, request);
      if (info.state === 'deleted') throw deletedError();
      return proveEverywhere(node, store, info, request.query.cursor);
    },
    async listFragments(request) {
      const { store, info } = await findVisible(node, request);
      return listFragments(store, info, request.query);
    },
    async deleteFile({ c, caller, query }) {
      const { store, head, info } = await findVisible(node, { c, caller });
      checkMember(store);
      checkDeletionAllowed(store);
      const order = { actor: access.actorOf(c, caller), purge: query.purge === 'true' };
      const others = order.purge && info.state === 'deleted' ? await restorer.toPurgeWith(info.id) : [];
      const deletions = await allFinished([head, ...others].map((one) => deleteFile(one, order)));
      const [{ restorableUntil, older }] = deletions as [Deleted];
      const confirmed = deletions.every((deletion) => deletion.confirmed);
      if (older.length > 0) c.header(olderNodesHeader, older.join());
      return c.body(null, confirmed ? 204 : 202, { [restorableHeader]: restorableUntil ?? 'none' });
    },
    async restoreFile({ c, caller }) {
      const { store, info } = await findVisible(node, { c, caller });
      checkMember(store);
      const { file, done } = await restorer.restore(store, info.id, access.actorOf(c, caller));
      return done ? file : c.json(file, 202);
    },
    listChanges: async ({ query, caller }) => listChanges(await database.open(), query, caller),
    async getUsage({ query, caller }) {
      const store = await database.open();
      const behind = await whyBehind(store);
      return { ...(await readUsage(store, query, caller)), behind };
    },
  });
  const handlers: Handlers<typeof filesService> = {
    async read({ ids }, call) {
      const actor = actorOfCall(node, call);
      return (await readSmallFiles(database, ids)).map((found) => {
        if (!found || !inScope(call, found.file) || isRunList(found.file)) return null;
        node.audit.noteDownload({ actor, file: found.file, isRange: false });
        return found.bytes;
      });
    },
  };
  serveRuns(node, app);
  serveTree(node, app);
  serveLinks(node, archives, app);
  return serveService(node, filesService, handlers, app);
}
