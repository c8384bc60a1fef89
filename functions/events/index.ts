import type { NodeContext } from '../../node/context.ts';
import { readChannels } from '../../shared/events/status.ts';
import { type App, createApp } from '../../shared/http/server/app.ts';
import type { EventsStatus } from '../../shared/protocol/events.ts';
import { readSetAside } from '../../shared/search/set-aside.ts';

/** Shows how the events flow. Task ticks send them. */
export function createEvents(node: NodeContext): App {
  const { search } = node.extensions;
  return createApp(node.log).get('/events', async (c) => {
    node.access.admit(c, 'read');
    const channels = await readChannels(node, await node.database.open());
    const setAside = search ? await readSetAside(search).catch(() => null) : null;
    return c.json({ channels, setAside } satisfies EventsStatus);
  });
}
