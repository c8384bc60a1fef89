import { createHash, randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import * as v from 'valibot';
import { DropmeshError, hasCode } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { pagesOf } from '../shared/base/paging.ts';
import { check } from '../shared/base/values.ts';
import type { CallOptions, ServiceClient } from '../shared/http/client/rpc.ts';
import { serviceClient } from '../shared/http/client/rpc.ts';
import { type KeyList, KeyName, type NewKey, type RevokedKey, type Session } from '../shared/protocol/access-keys.ts';
import type { AuditPage } from '../shared/protocol/audit.ts';
import type { EventsStatus } from '../shared/protocol/events.ts';
import { ByteCount, FileId, Filename, Producer } from '../shared/protocol/file.ts';
import type { ChangesPage, FileInfo, FilesPage, SearchPage } from '../shared/protocol/listings.ts';
import { olderNodesHeader, restorableHeader } from '../shared/protocol/listings.ts';
import type { Lock } from '../shared/protocol/locks-service.ts';
import { LockName, LockRequest } from '../shared/protocol/locks-service.ts';
import { asBuffer } from '../shared/protocol/msgpack.ts';
import { hasDotPart, type TreePage, type VersionsPage } from '../shared/protocol/names.ts';
import type { Proof } from '../shared/protocol/proof.ts';
import {
  ndjsonType,
  type RunChangesPage,
  type RunFilesPage,
  type RunInfo,
  type RunsPage,
  toLines,
} from '../shared/protocol/runs.ts';
import type { Service } from '../shared/protocol/service.ts';
import { defineService } from '../shared/protocol/service.ts';
import type { Stats, Status } from '../shared/protocol/status.ts';
import {
  type TaskChange,
  type TaskFailuresPage,
  TaskId,
  type TaskInfo,
  type TaskRequest,
  type TasksPage,
} from '../shared/protocol/tasks.ts';
import type { Usage } from '../shared/protocol/usage.ts';
import { Connection } from './connection.ts';
import { workUnderLock } from './locks.ts';
import { measured } from './measured.ts';
import type {
  Abortable,
  ArchiveQuery,
  AuditQuery,
  ChangesQuery,
  ClientOptions,
  ContentOptions,
  DeleteOptions,
  Deletion,
  FilesQuery,
  KeyOptions,
  LinkOptions,
  LockOptions,
  NewRun,
  PageQuery,
  PutOptions,
  RunsQuery,
  SearchQuery,
  StatsQuery,
  TreeQuery,
  UsageQuery,
  VersionsQuery,
} from './options.ts';
import { SmallFiles } from './small-files.ts';
import { sumUsage } from './usage.ts';

const Named = v.object({ id: v.pipe(v.string(), v.toLowerCase(), FileId) });
const Upload = v.object({ producer: Producer, filename: Filename, size: ByteCount });
const Range = v.pipe(
  v.object({ start: ByteCount, end: v.optional(ByteCount) }),
  v.forward(
    v.check(({ start, end = start }) => end >= start, 'must not be before start'),
    ['end'],
  ),
);

const taskNamed = (id: string): { id: string } => check(v.object({ id: TaskId }), { id });

/** The public routes of one node. It never retries, and its failures are DropmeshErrors with the node's own codes. */
export class DropmeshClient {
  readonly #connection: Connection;
  readonly #smallFiles: SmallFiles;

  constructor(options: ClientOptions) {
    this.#connection = new Connection(options);
    this.#smallFiles = new SmallFiles(this.#connection.carrier());
  }

  /** One page of files, newest first. */
  list({ signal, ...query }: FilesQuery = {}): Promise<FilesPage> {
    return this.#connection.call('listFiles', { query, signal });
  }

  /** Every file that matches, newest first. Pages are fetched as they are needed. */
  async *files(query: Omit<FilesQuery, 'limit' | 'cursor'> = {}): AsyncGenerator<FileInfo> {
    // The mesh's list can have a file on more than one page.
    const seen = query.scope === 'mesh' ? new Set<string>() : undefined;
    for await (const page of pagesOf((cursor) => this.list({ ...query, limit: limits.page, cursor })))
      for (const file of page.files) if (!seen || seen.size < seen.add(file.id).size) yield file;
  }

  /** The node's files and bytes, by producer or folder. A large store takes several requests. */
  usage(query: UsageQuery = {}): Promise<Usage> {
    return sumUsage(this.#connection, query);
  }

  /** One page of files, the best match first. A node without an index searches names only, and says so in `mode`. */
  search({ signal, ...query }: SearchQuery): Promise<SearchPage> {
    return this.#connection.call('search', { query, signal });
  }

  async file(id: string, { signal }: Abortable = {}): Promise<FileInfo> {
    return this.#connection.call('getFile', { params: check(Named, { id }), signal });
  }

  /** A file's bytes, or a range of them. The stream never ends short: it fails with `incomplete` or `timeout`. */
  async content(id: string, { start = 0, end, size = Infinity, signal }: ContentOptions = {}): Promise<Readable> {
    check(Range, { start, end });
    const headers = start > 0 || end !== undefined ? { range: `bytes=${start}-${end ?? ''}` } : undefined;
    const params = check(Named, { id });
    const small = size <= limits.inlineBytes && !headers && !signal && (await this.#smallFiles.read(params.id));
    if (small) return Readable.from(asBuffer(small), { objectMode: false });
    const answer = await this.#connection.open('getContent', { params, headers, signal });
    if (headers && !answer.body.headers['content-range']?.startsWith(`bytes ${start}-`)) {
      answer.body.destroy();
      throw new DropmeshError('bad_reply', `${this.#connection.url} did not serve the range that it was asked for`);
    }
    return this.#connection.stream(answer, signal);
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
      const file = await this.#connection.call('putFile', {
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

  /** Deletes a file on every node. Its id is gone for good, and its bytes go to the trash unless `purge` is set. */
  async delete(id: string, { purge, signal }: DeleteOptions = {}): Promise<Deletion> {
    const { url } = this.#connection;
    const call = { params: check(Named, { id }), query: { purge: purge ? 'true' : undefined }, signal };
    const { status, body } = await this.#connection.open('deleteFile', call);
    body.resume();
    if (status !== 202 && status !== 204) throw new DropmeshError('bad_reply', `${url} answered with status ${status}`);
    const [until, older] = [restorableHeader, olderNodesHeader].map((name) => body.headers[name]?.toString());
    const olderNodes = until ? older?.split(',') : [url];
    if (purge && !until)
      throw new DropmeshError('conflict', `deleted, but not purged: ${url} runs an older release; ask another node`);
    return {
      confirmed: status === 204,
      ...(until && until !== 'none' && { restorableUntil: until }),
      ...(olderNodes && { older: olderNodes }),
    };
  }

  /** Brings a deleted file back, and resolves with it, under its new id. A repeat gives the same file. */
  async restore(id: string, { signal }: Abortable = {}): Promise<FileInfo> {
    for (;;) {
      const answer = await this.#connection.open('restoreFile', { params: check(Named, { id }), signal });
      const file = await this.#connection.read('restoreFile', answer, signal);
      if (answer.status !== 202) return file;
    }
  }

  /** Has every node read its own bytes of a file. A large one takes several requests. */
  async verify(id: string, { signal }: Abortable = {}): Promise<Omit<Proof, 'next'>> {
    for (let cursor: string | undefined; ; ) {
      const call = { params: check(Named, { id }), query: { cursor }, signal };
      const { next, ...proof } = await this.#connection.call('getProof', call);
      if (!next) return proof;
      cursor = next;
    }
  }

  /** One page of one level of a folder, as the whole mesh has it. It may be empty although `next` is not null. */
  async tree({ signal, producer, folder = '', ...query }: TreeQuery = {}): Promise<TreePage> {
    if (folder && !producer) throw new DropmeshError('bad_request', 'a folder needs its producer');
    if (!producer) return this.#connection.call('listProducers', { query, signal });
    const path = folder === '' || folder.endsWith('/') ? folder : `${folder}/`;
    if (hasDotPart(`${producer}/${path}`))
      throw new DropmeshError('bad_request', 'a path cannot have . or .. as a part');
    return this.#connection.call('getTree', { params: { producer, path }, query, signal });
  }

  /** One page of the mesh's stored versions of a name, newest first. */
  versions({ signal, ...query }: VersionsQuery): Promise<VersionsPage> {
    return this.#connection.call('listVersions', { query, signal });
  }

  /** A folder or a complete run as a ZIP file. The stream never ends short: it fails with `incomplete` or `timeout`. */
  async archive({ signal, ...query }: ArchiveQuery): Promise<Readable> {
    const answer = await this.#connection.open('getArchive', { query, signal, waitMs: limits.closeRunMs });
    return this.#connection.stream(answer, signal);
  }

  /** Makes a link that needs no token. It has this client's URL, and works with that of any other node. */
  async share({ signal, expires, ...subject }: LinkOptions): Promise<{ url: string; expiresAt: string }> {
    const body = { ...subject, expires: expires instanceof Date ? expires.getTime() : expires };
    const { path, expiresAt } = await this.#connection.call('addLink', { body, signal, waitMs: limits.closeRunMs });
    return { url: this.#connection.url + path, expiresAt };
  }

  /** One page of the mesh's runs, newest first. It may be empty although `next` is not null. */
  runs({ signal, ...query }: RunsQuery = {}): Promise<RunsPage> {
    return this.#connection.call('listRuns', { query, signal, waitMs: limits.closeRunMs });
  }

  /** Has the node check each of the run's files. */
  async run(id: string, { signal }: Abortable = {}): Promise<RunInfo> {
    return this.#connection.call('getRun', { params: check(Named, { id }), signal, waitMs: limits.closeRunMs });
  }

  /** One page of a run's files and empty folders. */
  async runFiles(id: string, { signal, cursor }: Omit<PageQuery, 'limit'> = {}): Promise<RunFilesPage> {
    return this.#connection.call('listRunFiles', { params: check(Named, { id }), query: { cursor }, signal });
  }

  /** The run's SHA256SUMS. */
  async runChecksums(id: string, { signal }: Abortable = {}): Promise<string> {
    const answer = await this.#connection.open('getRunChecksums', { params: check(Named, { id }), signal });
    return (await this.#connection.collect(answer, signal)).toString();
  }

  /** As `changes`, for the runs that the node's store gets. One may not be complete yet. */
  runChanges({ signal, ...query }: ChangesQuery = {}): Promise<RunChangesPage> {
    return this.#connection.call('listRunChanges', { query, signal });
  }

  /** Makes a run of stored files, or its next version. Resolves once its list has its copies. A repeat gives the same run. */
  async closeRun({ files, folders = [], signal, ...query }: NewRun): Promise<RunInfo> {
    const lines = files.map(({ timestamp, ...file }) => ({ ...file, timestamp: new Date(timestamp).getTime() }));
    const body = toLines([...lines, ...folders.map((folder) => ({ folder }))]);
    const headers = { 'content-type': ndjsonType, 'content-length': String(body.length) };
    const call = { query, headers, body: Readable.from([body]), signal, waitMs: limits.closeRunMs };
    return this.#connection.call('closeRun', call);
  }

  /** The result has the secret, which no node can show again. */
  addKey({ signal, expires, ...key }: KeyOptions): Promise<NewKey> {
    const body = { ...key, expires: expires instanceof Date ? expires.getTime() : expires };
    return this.#connection.call('addKey', { body, signal });
  }

  /** What this client's token or key is, and may do. */
  session({ signal }: Abortable = {}): Promise<Session> {
    return this.#connection.call('getSession', { signal });
  }

  keys({ signal }: Abortable = {}): Promise<KeyList> {
    return this.#connection.call('listKeys', { signal });
  }

  async revokeKey(name: string, { signal }: Abortable = {}): Promise<RevokedKey> {
    return this.#connection.call('revokeKey', { params: check(v.object({ name: KeyName }), { name }), signal });
  }

  /** One page of all nodes' audit logs. It may be empty although `next` is not null. */
  audit({ signal, ...query }: AuditQuery = {}): Promise<AuditPage> {
    return this.#connection.call('getAudit', { query, signal });
  }

  /** A client whose methods are those of the service. `defaults` hold for each call that does not say otherwise. */
  service<S extends Service>(service: S, defaults: CallOptions = {}): ServiceClient<S> {
    return serviceClient(defineService(service), this.#connection.carrier(), defaults);
  }

  async #lock({ node, key, owner = randomUUID(), signal, ...rest }: LockOptions): Promise<Lock> {
    const body = check(LockRequest, { owner, ...rest });
    return this.#connection.call('lock', { params: check(LockName, { node, key }), body, waitMs: body.waitMs, signal });
  }

  /** Resolves with the grant, or with null if another owner still has the lock after `waitMs`. */
  tryLock(options: LockOptions): Promise<Lock | null> {
    return this.#lock(options).catch((error) => (hasCode(error, 'locked') ? null : Promise.reject(error)));
  }

  /** Fails with `not_holder` if the grant has ended. */
  async renewLock(lock: Lock, options: Pick<LockOptions, 'leaseMs' | 'signal'> = {}): Promise<Lock> {
    const { leaseMs = lock.leaseMs, signal } = options;
    const body = { owner: lock.owner, fence: lock.fence, leaseMs };
    return this.#connection.call('renewLock', { params: check(LockName, lock), body, signal });
  }

  /** Leaves the lock once. Fails with `not_holder` if the grant has ended. */
  async unlock(lock: Lock, options: Pick<LockOptions, 'requestId' | 'signal'> = {}): Promise<void> {
    const query = { owner: lock.owner, fence: lock.fence, requestId: options.requestId };
    await this.#connection.call('unlock', { params: check(LockName, lock), query, signal: options.signal });
  }

  async isHeldBy(options: Pick<LockOptions, 'node' | 'key' | 'signal'> & { owner: string }): Promise<boolean> {
    const { owner, signal, ...name } = options;
    return (await this.#connection.call('getLock', { params: check(LockName, name), signal })).owner === owner;
  }

  /**
   * Runs `work` under the lock, renews it meanwhile, and unlocks. The work's signal aborts before the grant can have
   * ended. Fails with `locked` if another owner has the lock, and with `not_holder` if it was lost on the way.
   */
  async withLock<T>(options: LockOptions, work: (signal: AbortSignal, lock: Lock) => T | Promise<T>): Promise<T> {
    return workUnderLock(this, () => this.#lock(options), work, options.signal);
  }

  /** Fails with `conflict` while a task with the same type and parameters runs. */
  startTask(request: TaskRequest, { signal }: Abortable = {}): Promise<TaskInfo> {
    return this.#connection.call('startTask', { body: { ...request }, signal });
  }

  /** One page of the node's tasks, the last one started first. */
  tasks({ signal, ...query }: PageQuery = {}): Promise<TasksPage> {
    return this.#connection.call('listTasks', { query, signal });
  }

  async task(id: string, { signal }: Abortable = {}): Promise<TaskInfo> {
    return this.#connection.call('getTask', { params: taskNamed(id), signal });
  }

  /** Tunes, pauses or resumes it. */
  async changeTask(id: string, change: TaskChange, { signal }: Abortable = {}): Promise<TaskInfo> {
    return this.#connection.call('changeTask', { params: taskNamed(id), body: { ...change }, signal });
  }

  async cancelTask(id: string, { signal }: Abortable = {}): Promise<TaskInfo> {
    return this.#connection.call('cancelTask', { params: taskNamed(id), signal });
  }

  /** Has a task that has ended go on with what it left undone, and run its failed items again. */
  async retryTask(id: string, { signal }: Abortable = {}): Promise<TaskInfo> {
    return this.#connection.call('retryTask', { params: taskNamed(id), signal });
  }

  async taskFailures(id: string, { signal, ...query }: PageQuery = {}): Promise<TaskFailuresPage> {
    return this.#connection.call('listTaskFailures', { params: taskNamed(id), query, signal });
  }

  status({ signal }: Abortable = {}): Promise<Status> {
    return this.#connection.call('getStatus', { signal });
  }

  /** How each topic and webhook is doing. */
  events({ signal }: Abortable = {}): Promise<EventsStatus> {
    return this.#connection.call('getEvents', { signal });
  }

  /** Fragments stored per interval. */
  stats({ signal, ...query }: StatsQuery = {}): Promise<Stats> {
    return this.#connection.call('getStats', { query, signal });
  }

  /** One page of completions and deletions, oldest first. An empty one without `more` means that the caller is up to date. */
  changes({ signal, ...query }: ChangesQuery = {}): Promise<ChangesPage> {
    return this.#connection.call('listChanges', { query, signal });
  }
}
