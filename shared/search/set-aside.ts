import { limits } from '../base/limits.ts';
import type { EventsStatus } from '../protocol/events.ts';
import { sha256 } from '../protocol/file.ts';
import { indexExists, noIndex } from './engine.ts';
import type { SearchIndex } from './search-index.ts';

type SetAside = NonNullable<EventsStatus['setAside']>;

function pathOf({ alias }: SearchIndex): string {
  return `/${alias}.set-aside`;
}

/** Keeps a message that the indexer cannot use, once however often it comes. */
export async function setAside(index: SearchIndex, message: Buffer, reason: string): Promise<void> {
  const mappings = { dynamic: false, properties: { at: { type: 'date' } } };
  const body = { settings: { auto_expand_replicas: '0-1' }, mappings };
  await index.engine.request('PUT', pathOf(index), { body, unless: [indexExists] });
  const entry = {
    at: new Date().toISOString(),
    reason,
    message: message.toString('utf8', 0, 4 * limits.filenameBytes),
  };
  await index.engine.request('PUT', `${pathOf(index)}/_doc/${sha256(message)}`, { body: entry });
}

export async function readSetAside(index: SearchIndex): Promise<SetAside> {
  type Reply = { hits: { total: { value: number }; hits: { _source: SetAside['latest'][number] }[] } };
  const body = { size: limits.channelHistory, sort: { at: 'desc' }, track_total_hits: true };
  const request = { body, unless: [noIndex], timeoutMs: limits.briefMs };
  const { hits } = (await index.engine.request<Reply>('POST', `${pathOf(index)}/_search`, request)) ?? {};
  return { count: hits?.total.value ?? 0, latest: hits?.hits.map(({ _source }) => _source) ?? [] };
}
