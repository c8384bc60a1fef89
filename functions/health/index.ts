import type { NodeContext } from '../../node/context.ts';
import { limits } from '../../shared/base/limits.ts';
import { type App, createApp } from '../../shared/http/server/app.ts';

/** 200 while the store answers. It needs no token, so it says nothing else. */
export function createHealth(node: NodeContext): App {
  return createApp(node.log).get('/health', async (c) => {
    await node.database.open(limits.storeSelectMs);
    return c.json({ status: 'ok' });
  });
}
