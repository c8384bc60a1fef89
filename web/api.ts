import type { EventsStatus } from '../shared/protocol/events.ts';
import type { FileInfo, SearchPage, Snippet } from '../shared/protocol/listings.ts';
import type { Status as NodeStatus, Progress, Stats } from '../shared/protocol/status.ts';
import type { TaskFailuresPage, TaskInfo, TasksPage } from '../shared/protocol/tasks.ts';
import { type Call, request, urlOf } from './request.ts';

export type { Finding, PeerStatus as Peer, ProducerStatus as Producer } from '../shared/protocol/status.ts';
export type { FileInfo, Snippet, Stats, TaskInfo };

/** `now` is when the node answered, by its clock. */
export type Status = Omit<NodeStatus, 'now'> & { now: number };
export type Found = FileInfo & { snippets?: Snippet[] };

export interface Listing {
  files: Found[];
  next: string | null;
  progress: Progress;
  /** Set if it comes from a search. */
  mode?: SearchPage['mode'];
}

export async function getStatus(signal: AbortSignal): Promise<Status> {
  const { body, at } = await request<NodeStatus>('GET', 'status', { signal });
  return { ...body, now: at };
}

export async function getStats(query: Call['query'], signal: AbortSignal): Promise<Stats> {
  return (await request<Stats>('GET', 'stats', { query, signal })).body;
}

export async function getFiles(query: NonNullable<Call['query']>, signal: AbortSignal): Promise<Listing> {
  // The index has only the stored files.
  const path = query.q && query.state === 'complete' && !query.filename ? 'search' : 'files';
  const { body: page } = await request<Omit<Listing, 'progress'>>('GET', path, { query, signal });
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

export async function getTasks(signal: AbortSignal): Promise<TasksPage> {
  return (await request<TasksPage>('GET', 'tasks', { signal })).body;
}

export async function getFailures({ id }: TaskInfo, signal: AbortSignal): Promise<TaskFailuresPage> {
  return (await request<TaskFailuresPage>('GET', `tasks/${id}/failures`, { signal })).body;
}

export async function sendToTasks(method: string, path: string, body?: object): Promise<void> {
  await request(method, `tasks${path}`, { body: JSON.stringify(body) });
}

export async function getEvents(signal: AbortSignal): Promise<EventsStatus> {
  return (await request<EventsStatus>('GET', 'events', { signal })).body;
}
