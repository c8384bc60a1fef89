import * as v from 'valibot';
import { deleteFile } from '../../shared/files/delete.ts';
import { listMesh } from '../../shared/files/list.ts';
import { type App, type HttpContext, type RequestContext, serveRoutes } from '../../shared/http/server/app.ts';
import { serveService } from '../../shared/http/server/rpc.ts';
import { findAnywhere, notFound } from '../../shared/mesh/ask.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { FileId } from '../../shared/protocol/file.ts';
import { filesService } from '../../shared/protocol/files-service.ts';
import { whyBehind } from '../../shared/store/behind.ts';
import { listChanges } from '../../shared/store/changes.ts';
import { listFragments } from '../../shared/store/list-fragments.ts';
import { readSmallFiles } from '../../shared/store/lookup.ts';
import { checkMember } from '../../shared/store/members.ts';
import { listFiles } from '../../shared/store/select.ts';
import { checkDeletionAllowed } from '../../shared/store/tombstones.ts';
import { readUsage } from '../../shared/store/usage.ts';
import { contentServer } from './content.ts';

function idOf(c: RequestContext): string {
  const id = c.req.param('id')?.toLowerCase();
  if (!v.is(FileId, id)) throw notFound();
  return id;
}

/** Lists, counts, serves and deletes files. */
export function createFiles(node: HttpContext & Uses<'database' | 'peers'>): App {
  const { database } = node;
  const serveContent = contentServer(node);
  const app = serveRoutes(node, {
    async listFiles({ query }) {
      const store = await database.open();
      if (query.scope === 'mesh') return listMesh(node, store, query);
      // Asked first: a node that catches up in between must not vouch for the earlier list.
      const behind = await whyBehind(store);
      return { ...(await listFiles(store, query)), behind };
    },
    getFile: async ({ c }) => (await findAnywhere(node, await database.open(), idOf(c))).info,
    getContent: ({ c }) => serveContent(c, idOf(c)),
    async listFragments({ c, query }) {
      const store = await database.open();
      return listFragments(store, (await findAnywhere(node, store, idOf(c))).info, query);
    },
    async deleteFile({ c }) {
      const store = await database.open();
      checkMember(store);
      checkDeletionAllowed(store);
      const { head } = await findAnywhere(node, store, idOf(c));
      return c.body(null, (await deleteFile(node, store, head)) ? 204 : 202);
    },
    listChanges: async ({ query }) => listChanges(await database.open(), query),
    async getUsage({ query }) {
      const store = await database.open();
      const behind = await whyBehind(store);
      return { ...(await readUsage(store, query)), behind };
    },
  });
  return serveService(node, filesService, { read: ({ ids }) => readSmallFiles(database, ids) }, app);
}
