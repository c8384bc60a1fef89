import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import * as v from 'valibot';
import { DropmeshError } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { pagesOf } from '../shared/base/paging.ts';
import { check } from '../shared/base/values.ts';
import { Client } from '../shared/http/client/client.ts';
import type { CallOptions, ServiceClient } from '../shared/http/client/rpc.ts';
import type { EventsStatus } from '../shared/protocol/events.ts';
import { ByteCount, FileId, Filename, Producer } from '../shared/protocol/file.ts';
import type { ChangesPage, FileInfo, FilesPage, SearchPage } from '../shared/protocol/listings.ts';
import type { Lock } from '../shared/protocol/locks-service.ts';
import { routes } from '../shared/protocol/routes/index.ts';
import type { Service } from '../shared/protocol/service.ts';
import type { Stats, Status } from '../shared/protocol/status.ts';
import {
  type TaskChange,
  type TaskFailuresPage,
  TaskId,
  type TaskInfo,
  type TaskRequest,
  type TasksPage,
} from '../shared/protocol/tasks.ts';
import { Connection, callRoute, pathOf } from './connection.ts';
import { Locks } from './locks.ts';
import { measured } from './measured.ts';
import type {
  Abortable,
  ChangesQuery,
  ClientOptions,
  ContentOptions,
  FilesQuery,
  LockOptions,
  PageQuery,
  PutOptions,
  SearchQuery,
  StatsQuery,
} from './options.ts';
import { clientOf } from './services.ts';

const Named = v.object({ id: v.pipe(v.string(), v.toLowerCase(), FileId) });
const Upload = v.object({ producer: Producer, filename: Filename, size: ByteCount });
const Range = v.pipe(
  v.object({ start: ByteCount, end: v.optional(ByteCount) }),
  v.forward(
    v.check(({ start, end = start }) => end >= start, 'must not be before start'),
    ['end'],
  ),
);

const NamedTask = v.object({ id: TaskId });

/** The public routes of one node. It never retries, and its failures are DropmeshErrors with the node's own codes. */
export class DropmeshClient {
  readonly #connection: Connection;
  readonly #caller: Client;
  readonly #locks: Locks;

  constructor(options: ClientOptions) {
    this.#connection = new Connection(options);
    this.#caller = new Client(options.token);
    this.#locks = new Locks(this.#connection);
  }

  /** One page of files, newest first. */
  list({ signal, ...query }: FilesQuery = {}): Promise<FilesPage> {
    return callRoute(this.#connection, 'listFiles', { query, signal });
  }

  /** Every file that matches, newest first. Pages are fetched as they are needed. */
  async *files(query: Omit<FilesQuery, 'limit' | 'cursor'> = {}): AsyncGenerator<FileInfo> {
    // The mesh's list can have a file on more than one page.
    const seen = query.scope === 'mesh' ? new Set<string>() : undefined;
    for await (const page of pagesOf((cursor) => this.list({ ...query, limit: limits.page, cursor })))
      for (const file of page.files) if (!seen || seen.size < seen.add(file.id).size) yield file;
  }

  /** One page of files, the best match first. A node without an index searches names only, and says so in `mode`. */
  search({ signal, ...query }: SearchQuery): Promise<SearchPage> {
    return callRoute(this.#connection, 'search', { query, signal });
  }

  async file(id: string, { signal }: Abortable = {}): Promise<FileInfo> {
    return callRoute(this.#connection, 'getFile', { params: check(Named, { id }), signal });
  }

  /** A file's bytes, or a range of them. The stream never ends short: it fails with `incomplete` or `timeout`. */
  async content(id: string, { start = 0, end, signal }: ContentOptions = {}): Promise<Readable> {
    check(Range, { start, end });
    const headers = start > 0 || end !== undefined ? { range: `bytes=${start}-${end ?? ''}` } : undefined;
    const answer = await this.#connection.open('GET', pathOf(routes.getContent, check(Named, { id })), {
      headers,
      signal,
    });
    if (headers && !answer.body.headers['content-range']?.startsWith(`bytes ${start}-`)) {
      answer.body.destroy();
      throw new DropmeshError('bad_reply', `${this.#connection.url} did not serve the range that it was asked for`);
    }
    const stream = Readable.from(this.#connection.chunks(answer, signal), { objectMode: false });
    return stream.on('close', () => answer.body.destroy());
  }

  /** Stores a file. Resolves once it has its copies, and the node's SHA-256 is that of the bytes that were sent. */
  async put(body: string | Uint8Array | AsyncIterable<Uint8Array>, options: PutOptions): Promise<FileInfo> {
    const source = typeof body === 'string' ? Buffer.from(body) : body;
    const whole = source instanceof Uint8Array;
    const { size, ...names } = check(Upload, { ...options, size: options.size ?? (whole ? source.length : undefined) });
    const { timestamp = Date.now(), mtime, copies, signal } = options;
    const hash = createHash('sha256');
    const stream = Readable.from(measured(whole ? [source] : source, size, hash), { objectMode: false });
    try {
      const file = await callRoute(this.#connection, 'putFile', {
        query: { ...names, timestamp, mtime, copies },
        headers: { 'content-type': 'application/octet-stream', 'content-length': String(size) },
        body: stream,
        signal,
      });
      if (file.sha256 === hash.digest('hex')) return file;
      throw new DropmeshError('bad_checksum', `the bytes changed on their way: ${file.id} is not what was sent`);
    } finally {
      stream.destroy();
    }
  }

  /** Deletes a file for good. `confirmed` says that a majority of the nodes knows already; ticks tell the rest. */
  async delete(id: string, { signal }: Abortable = {}): Promise<{ confirmed: boolean }> {
    const { status, body } = await this.#connection.open('DELETE', pathOf(routes.deleteFile, check(Named, { id })), {
      signal,
    });
    body.resume();
    if (status === 202 || status === 204) return { confirmed: status === 204 };
    throw new DropmeshError('bad_reply', `${this.#connection.url} answered with status ${status}`);
  }

  /** A client whose methods are those of the service. `defaults` hold for each call that does not say otherwise. */
  service<S extends Service>(service: S, defaults: CallOptions = {}): ServiceClient<S> {
    const { url, timeoutMs } = this.#connection;
    return clientOf(service, this.#caller, url, defaults, timeoutMs);
  }

  /** Resolves with the grant, or with null if another owner still has the lock after `waitMs`. */
  tryLock(options: LockOptions): Promise<Lock | null> {
    return this.#locks.tryLock(options);
  }

  /** Fails with `not_holder` if the grant has ended. */
  renewLock(lock: Lock, options: Pick<LockOptions, 'leaseMs' | 'signal'> = {}): Promise<Lock> {
    return this.#locks.renew(lock, options);
  }

  /** Leaves the lock once. Fails with `not_holder` if the grant has ended. */
  unlock(lock: Lock, options: Pick<LockOptions, 'requestId' | 'signal'> = {}): Promise<void> {
    return this.#locks.unlock(lock, options);
  }

  isHeldBy(options: Pick<LockOptions, 'node' | 'key' | 'signal'> & { owner: string }): Promise<boolean> {
    return this.#locks.isHeldBy(options);
  }

  /**
   * Runs `work` under the lock, renews it meanwhile, and unlocks. The work's signal aborts before the grant can have
   * ended. Fails with `locked` if another owner has the lock, and with `not_holder` if it was lost on the way.
   */
  withLock<T>(options: LockOptions, work: (signal: AbortSignal, lock: Lock) => T | Promise<T>): Promise<T> {
    return this.#locks.withLock(options, work);
  }

  /** Fails with `conflict` while a task with the same type and parameters runs. */
  startTask(request: TaskRequest, { signal }: Abortable = {}): Promise<TaskInfo> {
    return callRoute(this.#connection, 'startTask', { body: { ...request }, signal });
  }

  /** One page of the node's tasks, the last one started first. */
  tasks({ signal, ...query }: PageQuery = {}): Promise<TasksPage> {
    return callRoute(this.#connection, 'listTasks', { query, signal });
  }

  async task(id: string, { signal }: Abortable = {}): Promise<TaskInfo> {
    return callRoute(this.#connection, 'getTask', { params: check(NamedTask, { id }), signal });
  }

  /** Tunes, pauses or resumes it. */
  async changeTask(id: string, change: TaskChange, { signal }: Abortable = {}): Promise<TaskInfo> {
    return callRoute(this.#connection, 'changeTask', { params: check(NamedTask, { id }), body: { ...change }, signal });
  }

  async cancelTask(id: string, { signal }: Abortable = {}): Promise<TaskInfo> {
    return callRoute(this.#connection, 'cancelTask', { params: check(NamedTask, { id }), signal });
  }

  /** Has a task that has ended go on with what it left undone, and run its failed items again. */
  async retryTask(id: string, { signal }: Abortable = {}): Promise<TaskInfo> {
    return callRoute(this.#connection, 'retryTask', { params: check(NamedTask, { id }), signal });
  }

  async taskFailures(id: string, { signal, ...query }: PageQuery = {}): Promise<TaskFailuresPage> {
    return callRoute(this.#connection, 'listTaskFailures', { params: check(NamedTask, { id }), query, signal });
  }

  status({ signal }: Abortable = {}): Promise<Status> {
    return callRoute(this.#connection, 'getStatus', { signal });
  }

  /** How each topic and webhook is doing. */
  events({ signal }: Abortable = {}): Promise<EventsStatus> {
    return callRoute(this.#connection, 'getEvents', { signal });
  }

  /** Fragments stored per interval. */
  stats({ signal, ...query }: StatsQuery = {}): Promise<Stats> {
    return callRoute(this.#connection, 'getStats', { query, signal });
  }

  /** One page of completions and deletions, oldest first. An empty one means that the caller is up to date. */
  changes({ signal, ...query }: ChangesQuery = {}): Promise<ChangesPage> {
    return callRoute(this.#connection, 'listChanges', { query, signal });
  }
}
