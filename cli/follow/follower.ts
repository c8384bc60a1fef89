import ms from 'ms';
import { DropmeshClient } from '../../client/index.ts';
import { chunk } from '../../shared/base/arrays.ts';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { backoffMs, pause } from '../../shared/base/time.ts';
import type { RunInfo } from '../../shared/protocol/runs.ts';
import type { Status } from '../../shared/protocol/status.ts';
import { warn } from '../remote/output.ts';
import type { Feed } from './feed.ts';
import { nameOf, runCommand } from './handler.ts';
import type { FollowState } from './state.ts';

export interface FollowOptions {
  urls: string[];
  token?: string;
  timeoutMs: number;
  /** In words. A state file is good for one subject only, since it does not note what it passes over. */
  subject: string;
  from: number;
  /** A run waits until an export has written it to the target with this name. */
  delivered?: string;
  command: string[];
  once: boolean;
}

interface Connection {
  client: DropmeshClient;
  url: string;
  storeId: string;
}

/** No other node, and no later try, would do better. */
function isFinal(error: unknown): boolean {
  return (
    !(error instanceof DropmeshError) || hasCode(error, 'cannot_start', 'unauthorized', 'forbidden', 'bad_request')
  );
}

/** Reads the log of one node after another, and has the command run for each id that is new. */
export class Follower {
  readonly #state: FollowState;
  readonly #feed: Feed;
  readonly #options: FollowOptions;
  readonly #signal: AbortSignal;
  /** Those that were given, and then those of the peers that the nodes name. */
  readonly #urls: Set<string>;
  /** Of the ids that wait: how often each was looked at, and when it is due again. */
  readonly #looks = new Map<string, { count: number; dueAt: number }>();
  #trouble: string | undefined;

  constructor(state: FollowState, feed: Feed, options: FollowOptions, signal: AbortSignal) {
    this.#state = state;
    this.#feed = feed;
    this.#options = options;
    this.#signal = signal;
    this.#urls = new Set([...options.urls, ...state.urls]);
    if (state.subject !== undefined && state.subject !== options.subject)
      throw new DropmeshError(
        'cannot_start',
        `${state.path} follows ${state.subject}, not ${options.subject}: use another state file`,
      );
  }

  /** Resolves when it is told to stop or, with `once`, when it is up to date. */
  async run(): Promise<void> {
    for (let rounds = 1; !this.#signal.aborted; rounds++) {
      const failures: unknown[] = [];
      for (const url of this.#urls) {
        try {
          const connection = await this.#connect(url);
          for (await this.#catchUp(connection); !this.#options.once; await this.#catchUp(connection)) {
            rounds = 1;
            await pause(limits.followPollMs, this.#signal);
          }
          return await this.#state.saveCursor(connection.storeId);
        } catch (error) {
          if (this.#signal.aborted) return;
          // A peer's own address may mean something else here.
          if (isFinal(error) && (this.#options.urls.includes(url) || !hasCode(error, 'unauthorized', 'forbidden')))
            throw error;
          failures.push(error);
        }
      }
      const [failure] = failures as [DropmeshError];
      if (this.#options.once || failures.every((error) => hasCode(error, 'older_release'))) throw failure;
      if (!this.#trouble) warn(`waiting for a node: ${failure.message}`);
      this.#trouble = failure.message;
      await pause(backoffMs(rounds, limits.followPollMs, limits.probeMs), this.#signal);
    }
  }

  /** Whether the node shares a store with the mesh of the state file, or else has what that handled last. */
  async #isSameMesh(client: DropmeshClient, stores: string[]): Promise<boolean> {
    if (stores.some((storeId) => this.#state.cursors.has(storeId))) return true;
    for (const id of [...this.#state.done].slice(-1)) if (await this.#feed.look(client, id, this.#signal)) return true;
    return false;
  }

  async #connect(url: string): Promise<Connection> {
    const { token, timeoutMs, subject, from, urls: given } = this.#options;
    const [state, signal] = [this.#state, this.#signal];
    const client = new DropmeshClient({ url, token, timeoutMs });
    const status: Status = await client.status({ signal });
    const stores = [status, ...status.peers].flatMap(({ storeId }) => storeId ?? []);
    const peerUrls = status.peers.flatMap(({ urls }) => urls);
    if (state.subject === undefined) {
      const earlier: string[] = [];
      if (from > 0) for await (const id of this.#feed.earlier(client, from, signal)) earlier.push(id);
      const lines = chunk(earlier, limits.page).map((ids): ['done', string[]] => ['done', ids]);
      await state.save(['of', subject], ['store', status.storeId, ''], ...lines);
    } else if (!(await this.#isSameMesh(client, stores))) {
      // A node whose store was replaced has yet to meet its peers.
      const isSure = given.includes(url) && !status.behind;
      throw new DropmeshError(
        isSure ? 'cannot_start' : 'behind',
        `${state.path} is from another mesh than that of ${url}`,
      );
    }
    for (const storeId of stores) if (!state.cursors.has(storeId)) await state.save(['store', storeId, '']);
    for (const peer of peerUrls) {
      if (!state.urls.has(peer)) await state.save(['url', peer]);
      this.#urls.add(peer);
    }
    return { client, url, storeId: status.storeId };
  }

  async #catchUp(connection: Connection): Promise<void> {
    const state = this.#state;
    for (const id of state.waiting)
      if ((this.#looks.get(id)?.dueAt ?? 0) <= performance.now()) await this.#handle(connection, id);
    for (let more = true; more; ) {
      const after = state.cursors.get(connection.storeId) || undefined;
      const page = await this.#feed.news(connection.client, after, this.#signal).catch(async (error) => {
        if (!hasCode(error, 'bad_cursor')) throw error;
        // Another store answers at this URL now, or this one was restored, and its log is read from the start.
        const { storeId } = connection;
        Object.assign(connection, await this.#connect(connection.url));
        if (connection.storeId === storeId) await state.save(['store', storeId, '']);
      });
      if (!page) continue;
      if (this.#trouble) warn(`following ${connection.url}`);
      this.#trouble = undefined;
      for (const id of page.ids) if (!state.done.has(id) && !state.waiting.has(id)) await this.#handle(connection, id);
      if (page.next !== after) await state.advance(connection.storeId, page.next);
      more = page.more;
    }
  }

  /** The subject is looked at before each try, since it may have been deleted meanwhile. */
  async #handle({ client, url }: Connection, id: string): Promise<void> {
    const { command, token, once, delivered } = this.#options;
    for (;;) {
      const subject = await this.#feed.look(client, id, this.#signal);
      if (!subject || subject.state === 'incomplete')
        return this.#wait(id, subject && `${nameOf(subject)} waits: ${subject.reason}`);
      const isDelivered = (run: RunInfo): boolean => run.deliveredTo.some(({ target }) => target === delivered);
      if (delivered && 'name' in subject && subject.state === 'complete' && !isDelivered(subject)) {
        const { producer, name, timestamp } = subject;
        const { runs } = await client.runs({ producer, name, signal: this.#signal });
        if (!runs.some((run) => run.timestamp > timestamp && isDelivered(run)))
          return this.#wait(id, `${name} waits for its delivery to ${delivered}`);
        warn(`a later version of ${name} was delivered in place of ${id}`);
        return this.#state.save(['done', [id]]);
      }
      const settings = { DROPMESH_URL: url, DROPMESH_TOKEN: token };
      if (subject.state === 'deleted') warn(`${nameOf(subject)} was deleted before its turn`);
      const failure = subject.state !== 'deleted' && (await runCommand(command, subject, settings, this.#signal));
      if (!failure) {
        this.#looks.delete(id);
        return this.#state.save(subject.state === 'deleted' ? ['gone', id] : ['done', [id]]);
      }
      this.#signal.throwIfAborted();
      const message = `the command ${failure} for ${nameOf(subject)}`;
      if (once) throw new DropmeshError('cannot_start', `${message}; the next start begins with that`);
      const waitMs = backoffMs(this.#count(id), limits.followPollMs, limits.followBackoffMaxMs);
      warn(`${message}; again in ${ms(waitMs)}`);
      await pause(waitMs, this.#signal);
    }
  }

  #count(id: string): number {
    const count = (this.#looks.get(id)?.count ?? 0) + 1;
    this.#looks.set(id, {
      count,
      dueAt: performance.now() + backoffMs(count, limits.backoffMinMs, limits.followBackoffMaxMs),
    });
    return count;
  }

  /** A run that is not complete holds up no other. */
  async #wait(id: string, reason = `no node that answers knows ${id}`): Promise<void> {
    // A moment's wait for copies is usual.
    if (this.#count(id) === limits.onceAttempts || this.#options.once) warn(reason);
    if (!this.#state.waiting.has(id)) await this.#state.save(['waits', id]);
  }
}
