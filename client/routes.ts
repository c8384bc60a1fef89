import * as v from 'valibot';
import { routes } from '../shared/protocol/routes/index.ts';
import type { ReplyOf, Route } from '../shared/protocol/routes/route.ts';
import { jsonReplyOf } from '../shared/protocol/routes/route.ts';
import type { Connection } from './connection.ts';

type Routes = typeof routes;
type Call = Parameters<Connection['json']>[3] & { params?: Record<string, string> };

export function pathOf({ path }: Route, params: Record<string, string> = {}): string {
  return path.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(params[name] ?? ''));
}

/** Calls a route as it is declared, and checks its JSON reply. */
export function callRoute<Id extends keyof Routes>(
  connection: Connection,
  id: Id,
  call: Call,
): Promise<ReplyOf<Routes[Id]>> {
  const route: Route = routes[id];
  const reply = connection.json(
    jsonReplyOf(route).schema ?? v.never(),
    route.method.toUpperCase(),
    pathOf(route, call.params),
    call,
  );
  return reply as Promise<ReplyOf<Routes[Id]>>;
}
