import { Readable } from 'node:stream';
import { limits } from '../../shared/base/limits.ts';
import { check } from '../../shared/base/values.ts';
import { appWithSegments } from '../../shared/files/segments.ts';
import { pacersOf } from '../../shared/http/client/pacer.ts';
import type { App, HttpContext } from '../../shared/http/server/app.ts';
import { serveFragments } from '../../shared/http/server/fragment-routes.ts';
import { serveService } from '../../shared/http/server/rpc.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { Part } from '../../shared/protocol/fragment.ts';
import { meshService } from '../../shared/protocol/mesh-service.ts';
import { Sender } from '../../shared/protocol/queries.ts';
import type { Reply } from '../../shared/protocol/reply.ts';
import { routes } from '../../shared/protocol/routes/index.ts';
import { pathOfCall } from '../../shared/protocol/service.ts';
import { checkMember } from '../../shared/store/members.ts';
import { noteStoreId } from '../../shared/store/peer-state.ts';
import { put } from '../../shared/store/put.ts';
import { type MeshContext, meshHandlers } from './mesh.ts';

async function receive(node: Uses<'database'>, parts: Part[], { from, storeId }: Sender): Promise<Reply> {
  const store = await node.database.open();
  // Else a node that has not heard of the retirement would count this copy.
  if (store.outside === 'retired') checkMember(store);
  if (parts.some((part) => part.fragments.length > 0)) await node.database.checkRoom(store);
  const sender = storeId && storeId !== store.storeId ? { node: from, storeId } : undefined;
  const holder = sender && (await noteStoreId(store, sender)) && sender;
  const files = await put(store, parts, { syncedFromConsumer: from, holder });
  return { node: store.name, storeId: store.storeId, copies: 1, files };
}

/** Takes fragments from peers, never to be forwarded, and answers the peers' other calls. */
export function createSyncReceive(node: HttpContext & MeshContext): App {
  const app = appWithSegments(node, 'full');
  // What a peer fetches uses this node's line as much as what it is sent.
  app.use(pathOfCall(meshService.name, 'pull'), async (c, next) => {
    await next();
    const pacers = pacersOf(node.peers.settingsOf(c.req.query('from') ?? '').bandwidth);
    if (!pacers || !c.res.ok) return;
    const paced = Readable.from(pacers.up.pace([Buffer.from(await c.res.arrayBuffer())]), { highWaterMark: 1 });
    c.res = new Response(Readable.toWeb(paced) as ReadableStream, { headers: { 'transfer-encoding': 'chunked' } });
  });
  serveFragments(node, app, {
    native: routes.syncReceive,
    hex: routes.syncReceiveHex,
    // What a peer took must be taken here too, or it would be stuck in that peer's backlog.
    maxFragmentBytes: limits.fragmentBytes,
    // The hex route may be open without a token, so its senders never count as holders.
    options: (c) => check(Sender, c.req.param('from') ? c.req.param() : c.req.query()),
    store: (parts, sender) => receive(node, parts, sender),
  });
  return serveService(node, meshService, meshHandlers(node), app);
}
