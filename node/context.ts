import { DropmeshError, hasCode, messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import type { Logger } from '../shared/base/log.ts';
import type { Destination } from '../shared/events/destination.ts';
import type { EventOptions } from '../shared/events/options.ts';
import { destinationsOf, searchIndexOf } from '../shared/events/setup.ts';
import { Access, type AccessOptions } from '../shared/http/server/access.ts';
import { Budget } from '../shared/http/server/body.ts';
import { Channels } from '../shared/mesh/peers.ts';
import { NodeMetrics } from '../shared/metrics/node-metrics.ts';
import type { Handlers, Service } from '../shared/protocol/service.ts';
import type { SearchIndex } from '../shared/search/search-index.ts';
import { Database, type DatabaseOptions } from '../shared/store/database.ts';
import type { TaskType } from '../shared/tasks/task-type.ts';

export interface Settings {
  maxFragmentBytes: number;
  /** Fragments in one batch of a tick. */
  syncBatch: number;
  /** A tick starts no new step after this long. */
  tickMs: number;
  leaseMs: number;
  retainMs?: number;
  /** A message is parked once its target has refused it this often. */
  outboxAttempts: number;
  /** 0 is never. */
  scrubEveryMs: number;
}

/** What plug-ins and the optional parts add to a node, before its functions are made. */
export class Extensions {
  readonly services = new Map<string, { service: Service; handlers: Handlers<Service> }>();
  readonly taskTypes = new Map<string, TaskType>();
  /** By target. */
  readonly destinations: Map<string, Destination>;
  readonly search: SearchIndex | undefined;

  constructor(events: EventOptions, secretLabel: string) {
    this.destinations = destinationsOf(events, secretLabel);
    this.search = searchIndexOf(events);
  }
}

/** All that a function needs. None of it is needed to survive a restart. */
export interface NodeContext {
  /** Where this process reaches its own node, if it knows. */
  url?: string;
  database: Database;
  channels: Channels;
  access: Access;
  budget: Budget;
  settings: Settings;
  log: Logger;
  metrics: NodeMetrics;
  /** Aborts when the process is told to stop. */
  stopping: AbortSignal;
  extensions: Extensions;
}

export const defaultSettings: Settings = {
  maxFragmentBytes: limits.fragmentBytes,
  syncBatch: 1000,
  tickMs: 5000,
  leaseMs: 10_000,
  outboxAttempts: 15,
  scrubEveryMs: 30 * 24 * 3_600_000,
};

export interface NodeRecipe extends Pick<NodeContext, 'url' | 'settings' | 'log' | 'stopping'> {
  database: Omit<DatabaseOptions, 'emits'>;
  events: EventOptions;
  access: AccessOptions;
  /** What the user calls these settings, for messages: a flag, or an option of the library. */
  labels: Record<'token' | 'peers' | 'mongo' | 'webhookSecret', string>;
}

function checkTokens({ access: { token, ingestTokens = [], readTokens = [] }, labels }: NodeRecipe): void {
  if (!token && ingestTokens.length + readTokens.length > 0) {
    const message = `ingest and read tokens need ${labels.token} too, which peers and the scheduler use`;
    throw new DropmeshError('bad_request', message);
  }
  const secrets = [token, ...new Set(ingestTokens.map(({ secret }) => secret)), ...new Set(readTokens)];
  if (new Set(secrets).size < secrets.length)
    throw new DropmeshError('bad_request', 'the full, ingest and read tokens must differ');
}

function databaseFor({ database: options, labels }: NodeRecipe, emits: boolean): Database {
  const { peers } = options;
  const twice = peers.find((peer, i) => peers.findIndex((other) => other.name === peer.name) < i);
  if (twice) throw new DropmeshError('bad_request', `${labels.peers} names ${twice.name} twice`);
  try {
    return new Database({ ...options, emits });
  } catch {
    // The driver's own message can quote any part of the URI.
    const advice = 'check its options, and percent-encode its password';
    throw new DropmeshError('bad_request', `${labels.mongo} is not a valid MongoDB URI; ${advice}`);
  }
}

/** A MongoDB that is away does not stop the start, but a store in a newer format does. */
export async function openNodeContext(recipe: NodeRecipe): Promise<NodeContext> {
  const { url, access, settings, log, stopping } = recipe;
  checkTokens(recipe);
  const extensions = new Extensions(recipe.events, recipe.labels.webhookSecret);
  const database = databaseFor(recipe, extensions.destinations.size > 0);
  await database.open().catch(async (error) => {
    if (hasCode(error, 'store_format')) {
      await database.close();
      throw error;
    }
    log.warn(`MongoDB does not answer, so requests get 503 until it does: ${messageOf(error)}`);
  });
  return {
    url,
    database,
    channels: new Channels(access.token),
    access: new Access(access),
    budget: new Budget(),
    settings,
    log,
    metrics: new NodeMetrics(),
    stopping,
    extensions,
  };
}

export async function closeNodeContext({ database, extensions }: NodeContext): Promise<void> {
  await Promise.all([database, ...extensions.destinations.values()].map((part) => part.close()));
}
