import type { Services } from '../functions/services/index.ts';
import type { TickContext } from '../functions/sync-tick/tick.ts';
import type { OutboxContext } from '../functions/task-tick/outbox.ts';
import type { TaskContext } from '../functions/task-tick/run.ts';
import type { AuditContext } from '../shared/access/audit-log.ts';
import { AuditLog } from '../shared/access/audit-log.ts';
import { Keyring } from '../shared/access/keyring.ts';
import { DropmeshError, hasCode, messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import type { EventContext } from '../shared/events/channels.ts';
import type { EventOptions } from '../shared/events/options.ts';
import { destinationsOf, searchIndexOf } from '../shared/events/setup.ts';
import { Access, type AccessOptions } from '../shared/http/server/access.ts';
import type { HttpContext } from '../shared/http/server/app.ts';
import { Budget } from '../shared/http/server/body.ts';
import { Peers } from '../shared/mesh/peers.ts';
import { NodeMetrics } from '../shared/metrics/node-metrics.ts';
import type { SearchIndex } from '../shared/search/search-index.ts';
import { Database, type DatabaseOptions } from '../shared/store/database.ts';
import { readPlaces } from '../shared/store/place-status.ts';
import type { Store } from '../shared/store/store.ts';

export type Settings = Pick<
  TickContext & OutboxContext & TaskContext,
  'syncBatch' | 'tickMs' | 'leaseMs' | 'retainMs' | 'auditRetainMs' | 'outboxAttempts' | 'scrubEveryMs'
> & { maxFragmentBytes: number };

/** All the parts of a running node. Each function declares which of them it takes. */
export interface NodeContext extends HttpContext, TickContext, OutboxContext, TaskContext, Settings, AuditContext {
  /** Where this process reaches its own node, if it knows. */
  url?: string;
  search: SearchIndex | undefined;
  services: Services;
}

export const defaultSettings: Settings = {
  maxFragmentBytes: limits.fragmentBytes,
  syncBatch: 1000,
  tickMs: 5000,
  leaseMs: 10_000,
  auditRetainMs: limits.auditRetainMs,
  outboxAttempts: 15,
  scrubEveryMs: 30 * 24 * 3_600_000,
};

export interface NodeRecipe extends Pick<NodeContext, 'url' | 'log' | 'stopping'> {
  settings: Settings;
  database: Omit<DatabaseOptions, 'emits'>;
  events: EventOptions;
  access: AccessOptions;
  /** What the user calls these settings, for messages: a flag, or an option of the library. */
  labels: Record<'token' | 'peers' | 'mongo' | 'webhookSecret', string>;
}

function checkTokens({ access, labels, log }: NodeRecipe): void {
  const { token, oldToken, ingestTokens = [], readTokens = [] } = access;
  if (oldToken && !token) throw new DropmeshError('bad_request', `an old token needs the new one in ${labels.token}`);
  if (!token && ingestTokens.length + readTokens.length > 0) {
    const message = `ingest and read tokens need ${labels.token} too, which peers and the scheduler use`;
    throw new DropmeshError('bad_request', message);
  }
  if (readTokens.some((secret) => secret.includes(':'))) {
    const advice = 'for one producer alone, make a key: dropmesh key add NAME --can read --producer PRODUCER';
    log.warn(
      `a read token has a colon in it, but all of it is the secret, and it reads EVERY producer's files; ${advice}`,
    );
  }
  const secrets = [
    ...new Set([token, oldToken ?? token]),
    ...new Set(ingestTokens.map(({ secret }) => secret)),
    ...new Set(readTokens),
  ];
  if (new Set(secrets).size < secrets.length)
    throw new DropmeshError('bad_request', 'the full, ingest and read tokens must differ');
}

function databaseFor({ database: options, labels, settings }: NodeRecipe, emits: boolean): Database {
  const { peers } = options;
  const twice = peers.find((peer, i) => peers.findIndex((other) => other.name === peer.name) < i);
  if (twice) throw new DropmeshError('bad_request', `${labels.peers} names ${twice.name} twice`);
  try {
    return new Database({ ...options, emits, retains: settings.retainMs !== undefined });
  } catch {
    // The driver's own message can quote any part of the URI.
    const advice = 'check its options, and percent-encode its password';
    throw new DropmeshError('bad_request', `${labels.mongo} is not a valid MongoDB URI; ${advice}`);
  }
}

/** The parts around a database. Plug-ins and task types are added to them before the functions are made. */
export function contextAround(
  database: Database,
  destinations: EventContext['destinations'],
  recipe: Omit<NodeRecipe, 'labels'>,
): NodeContext {
  const { url, access, settings, log, stopping, events } = recipe;
  const metrics = new NodeMetrics();
  const { token, oldToken } = access;
  const peers = new Peers({
    name: recipe.database.name,
    settings: recipe.database.peerSettings,
    token,
    oldToken,
    url,
    log,
    metrics,
  });
  const audit = new AuditLog({ database, log, metrics });
  const keyring = new Keyring({ database, peers });
  return {
    ...{ ...settings, url, log, stopping, database, destinations, metrics, peers, audit },
    access: new Access(access, {
      findKey: (secret) => keyring.find(secret),
      findKeysNamed: (name) => keyring.findNamed(name),
      onRefusal: (...refusal) => audit.noteRefusal(...refusal),
      onOldToken: () => metrics.oldTokenUses.inc(),
    }),
    budget: new Budget(),
    search: searchIndexOf(events),
    eventKinds: events.kinds,
    services: new Map(),
    taskTypes: new Map(),
  };
}

/** A MongoDB that is away does not stop the start, but a store in a newer format does. */
export async function openNodeContext(recipe: NodeRecipe): Promise<NodeContext> {
  checkTokens(recipe);
  const destinations = destinationsOf(recipe.events, recipe.labels.webhookSecret);
  const database = databaseFor(recipe, destinations.size > 0);
  const checkPlaces = async (store: Store): Promise<void> => {
    for (const { error } of await readPlaces(store)) if (error) recipe.log.warn(error);
  };
  await database
    .open()
    .then(checkPlaces)
    .catch(async (error) => {
      if (hasCode(error, 'store_format')) {
        await database.close();
        throw error;
      }
      recipe.log.warn(`MongoDB does not answer, so requests get 503 until it does: ${messageOf(error)}`);
    });
  return contextAround(database, destinations, recipe);
}

export async function closeNodeContext({ database, destinations, audit }: NodeContext): Promise<void> {
  await audit.flush();
  await Promise.all([database, ...destinations.values()].map((part) => part.close()));
}
