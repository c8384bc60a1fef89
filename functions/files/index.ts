import * as v from 'valibot';
import type { NodeContext } from '../../node/context.ts';
import { check } from '../../shared/base/values.ts';
import { spreadTombstone } from '../../shared/files/delete.ts';
import { listMesh } from '../../shared/files/list.ts';
import { type App, createApp, type RequestContext } from '../../shared/http/server/app.ts';
import { queryOf } from '../../shared/http/server/routes.ts';
import { FileId } from '../../shared/protocol/file.ts';
import { ChangesQuery, FilesQuery, PageQuery } from '../../shared/protocol/queries.ts';
import type { Right } from '../../shared/protocol/service.ts';
import { whyBehind } from '../../shared/store/behind.ts';
import { listChanges } from '../../shared/store/changes.ts';
import { checkMember } from '../../shared/store/members.ts';
import { claim } from '../../shared/store/pending-events.ts';
import { listFiles } from '../../shared/store/select.ts';
import { majorityOf, type Store } from '../../shared/store/store.ts';
import { bury, checkDeletionAllowed } from '../../shared/store/tombstones.ts';
import { contentServer } from './content.ts';
import { listFragments } from '../../shared/store/list-fragments.ts';
import { findAnywhere, notFound } from './lookup.ts';

function idOf(c: RequestContext): string {
  const id = c.req.param('id')?.toLowerCase();
  if (!v.is(FileId, id)) throw notFound();
  return id;
}

/** Lists, serves and deletes files. */
export function createFiles(node: NodeContext): App {
  const open = (c: RequestContext, right: Right): Promise<Store> => {
    node.access.admit(c, right);
    return node.database.open();
  };
  const serveContent = contentServer(node);

  return createApp(node.log)
    .get('/files', async (c) => {
      const [store, query] = [await open(c, 'read'), check(FilesQuery, queryOf(c))];
      if (query.scope === 'mesh') return c.json(await listMesh(node, store, query));
      // Asked first: a node that catches up in between must not vouch for the earlier list.
      const behind = await whyBehind(store);
      return c.json({ ...(await listFiles(store, query)), behind });
    })
    .get('/files/:id', async (c) => c.json((await findAnywhere(node, await open(c, 'read'), idOf(c))).info))
    .get('/files/:id/content', async (c) => serveContent(c, await open(c, 'read'), idOf(c)))
    .get('/files/:id/fragments', async (c) => {
      const store = await open(c, 'read');
      const { info } = await findAnywhere(node, store, idOf(c));
      return c.json(await listFragments(store, info, check(PageQuery, queryOf(c))));
    })
    .delete('/files/:id', async (c) => {
      const store = await open(c, 'full');
      checkMember(store);
      checkDeletionAllowed(store);
      const { head, info } = await findAnywhere(node, store, idOf(c));
      await bury(store, [head]);
      await claim(store, 'unindex', [info.id]);
      return c.body(null, (await spreadTombstone(node, store, info.id)) >= majorityOf(store) ? 204 : 202);
    })
    .get('/changes', async (c) => c.json(await listChanges(await open(c, 'read'), check(ChangesQuery, queryOf(c)))));
}
