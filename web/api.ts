import type { FileInfo } from '../shared/protocol/file-info.ts';
import type { FilesPage } from '../shared/protocol/listings.ts';
import type { Status as NodeStatus, Progress, Stats } from '../shared/protocol/status.ts';
import { type Call, request, urlOf } from './request.ts';

export type { PeerStatus as Peer, ProducerStatus as Producer } from '../shared/protocol/status.ts';
export type { FileInfo, Stats };

/** `now` is when the node answered, by its clock. */
export type Status = NodeStatus & { now: number };
export type Listing = FilesPage & { progress: Progress };

export async function getStatus(signal: AbortSignal): Promise<Status> {
  const { body, at } = await request<NodeStatus>('GET', 'status', { signal });
  return { ...body, now: at };
}

export async function getStats(query: Call['query'], signal: AbortSignal): Promise<Stats> {
  return (await request<Stats>('GET', 'stats', { query, signal })).body;
}

export async function getFiles(query: Call['query'], signal: AbortSignal): Promise<Listing> {
  const { body: page } = await request<FilesPage>('GET', 'files', { query, signal });
  const ids = page.files.flatMap(({ id, state }) => (state === 'receiving' ? id : [])).join(',');
  const progress = ids ? (await request<Progress>('GET', 'progress', { query: { ids }, signal })).body : {};
  return { ...page, progress };
}

export function contentUrl({ id }: FileInfo): string {
  return urlOf(`files/${id}/content`);
}

/** Resolves with whether a majority of the nodes has heard of the deletion. */
export async function deleteFile({ id }: FileInfo): Promise<boolean> {
  return (await request('DELETE', `files/${id}`, { timeoutMs: 0 })).status === 204;
}

export async function postFile(
  query: { producer: string; filename: string; timestamp: number; mtime: number },
  call: Pick<Call, 'body' | 'signal' | 'onSent'>,
): Promise<FileInfo> {
  return (await request<FileInfo>('POST', 'files', { ...call, query, timeoutMs: 0 })).body;
}
