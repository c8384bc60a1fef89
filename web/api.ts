import type { Session } from '../shared/protocol/access-keys.ts';
import type { OutboxChoice } from '../shared/protocol/calls-service.ts';
import type { FileInfo } from '../shared/protocol/listings.ts';
import type { routes } from '../shared/protocol/routes/index.ts';
import type { ReplyOf } from '../shared/protocol/routes/route.ts';
import type { Status as NodeStatus } from '../shared/protocol/status.ts';
import { Tally } from '../shared/protocol/tally.ts';
import type { Usage } from '../shared/protocol/usage.ts';
import { jsonOf, pack, type Query, request, rpc, urlOf } from './request.ts';

export type { Finding, PeerStatus as Peer, ProducerStatus as Producer, Stats } from '../shared/protocol/status.ts';
export type { FileInfo, Session };

/** `now` is when the node answered, by its clock, which a laptop's may be far from. */
export type Status = Omit<NodeStatus, 'now'> & { now: number };

type Routes = typeof routes;

/** By the route's id. Only the types come from the routes, whose schemas need Node. */
type Replies = { [Id in keyof Routes]: ReplyOf<Routes[Id]> };

/** Reads a route's JSON reply. */
export async function get<Id extends keyof Replies>(
  path: string,
  signal?: AbortSignal,
  query?: Query,
  timeoutMs?: number,
): Promise<Replies[Id]> {
  return jsonOf(await request('GET', path, { query, signal, timeoutMs }));
}

/** Has the node change something. It may take its time, and a wait that was given up would say nothing of the outcome. */
export async function send<Id extends keyof Replies>(
  method: string,
  path: string,
  body?: object,
): Promise<Replies[Id]> {
  return jsonOf(await request(method, path, { body: JSON.stringify(body), timeoutMs: 0 }));
}

/** Some lists have empty pages in between. This reads on until there are rows, or no more pages. */
export async function nextRows<Page extends { next: string | null }>(
  cursor: string | undefined,
  read: (cursor: string | undefined) => Promise<Page>,
  count: (page: Page) => number,
): Promise<Page> {
  let page = await read(cursor);
  while (count(page) === 0 && page.next) page = await read(page.next);
  return page;
}

export async function getStatus(signal: AbortSignal): Promise<Status> {
  const answer = await request('GET', 'status', { signal });
  return { ...jsonOf<NodeStatus>(answer), now: Date.parse(answer.header('date') ?? '') || Date.now() };
}

export async function getUsage(signal: AbortSignal, query: Query): Promise<Omit<Usage, 'by'>> {
  const tally = new Tally();
  for (let cursor: string | undefined; ; ) {
    const { rows, next, behind } = await get<'getUsage'>('usage', signal, { ...query, cursor }, 0);
    tally.add(rows);
    if (!next) return { ...tally.result(), behind };
    cursor = next;
  }
}

export function contentUrl({ id }: { id: string }): string {
  return urlOf(`files/${id}/content`);
}

export interface Deletion {
  /** Enough nodes have heard of it. */
  confirmed: boolean;
  restorable: boolean;
}

export async function deleteFile({ id }: FileInfo, purge = false): Promise<Deletion> {
  const { status, header } = await request('DELETE', `files/${id}`, { query: { purge }, timeoutMs: 0 });
  return { confirmed: status === 204, restorable: (header('dropmesh-restorable-until') ?? 'none') !== 'none' };
}

/** A large file takes several requests. */
export async function restoreFile({ id }: FileInfo): Promise<void> {
  while ((await request('POST', `files/${id}/restore`, { timeoutMs: 0 })).status === 202);
}

/** Has a node try parked messages again. */
export async function retryMessages(node: string, choice: OutboxChoice): Promise<void> {
  await rpc('mesh-calls', 'forward', { node, service: 'mesh-calls', method: 'retry', input: pack(choice) });
}
