import { once } from 'node:events';
import { createServer } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import { MongoClient } from 'mongodb';
import { pino } from 'pino';
import { afterAll, beforeAll, beforeEach, inject } from 'vitest';
import { contextAround, defaultSettings } from '../../node/context.ts';
import { assemble } from '../../node/functions.ts';
import { listenerFor } from '../../node/server.ts';
import { addOwnTaskTypes, TasksConfig } from '../../node/task-types.ts';
import { check } from '../../shared/base/values.ts';
import { EventOptions } from '../../shared/events/options.ts';
import { destinationsOf } from '../../shared/events/setup.ts';
import { defaultPeerSettings } from '../../shared/mesh/settings.ts';
import { batchType, encodeBatch } from '../../shared/protocol/batch.ts';
import { Database } from '../../shared/store/database.ts';
import { Api } from './api.ts';
import { freshDatabase } from './mesh.ts';
import { fatal, until } from './wait.ts';

const collections = [
  'meta',
  'runs',
  'files',
  'fragments',
  'blobs',
  'leases',
  'stats',
  'reports',
  'changes',
  'outbox',
  'tasks',
  'taskRanges',
  'taskFailures',
  'channels',
  'peerStatus',
  'exportFolders',
  'segments',
  'accessKeys',
  'audit',
];

// Long enough that a busy machine never ends a tick or a lease that a test did not mean to end.
const settings = { ...defaultSettings, tickMs: 60_000, leaseMs: 60_000 };

/** A node inside the test's process. The test calls its app directly; its peers reach it over loopback. */
export class InProcessNode extends Api {
  /** The paths that were asked for over HTTP. */
  calls = [];
  #down = false;
  #unpausing = Promise.resolve();
  /** Awaited with the path before each HTTP request is served. */
  gate = undefined;

  constructor(name) {
    super('', { request: (path, init) => this.#unpausing.then(() => this.app.request(path, init)) });
    this.name = name;
    this.server = createServer(listenerFor((request, env) => this.#serve(request, env)));
    this.server.keepAliveTimeout = 0;
    // A connection outlives many contexts here, and the metrics of each listen for its end.
    this.server.on('connection', (socket) => socket.setMaxListeners(0));
  }

  /** While set, every HTTP request has its connection cut. */
  get down() {
    return this.#down;
  }

  /** A failed peer is left alone for a multiple of what the failure cost, which on a busy machine is seconds. */
  set down(down) {
    if (this.#down && !down) for (const peer of this.peers ?? []) peer.#unpause(this.name);
    this.#down = down;
  }

  #unpause(name) {
    const unpause = () => this.db.collection('meta').updateOne({ _id: `peer:${name}` }, { $unset: { retryAt: true } });
    this.#unpausing = this.#unpausing.then(unpause);
  }

  async #serve(request, env) {
    await this.#unpausing;
    const { pathname } = new URL(request.url);
    // A caller probes /health only when the machine is slow.
    if (pathname !== '/health') this.calls.push(pathname);
    await this.gate?.(pathname);
    if (!this.down) return this.app.fetch(request, env);
    env.incoming.destroy();
    return new Response();
  }

  async listen() {
    this.ownUri = freshDatabase(inject('mongoUri'));
    this.mongo = new MongoClient(this.ownUri, { promoteBuffers: true, writeConcern: { w: 1, journal: false } });
    this.db = this.mongo.db();
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${this.server.address().port}`;
  }

  /** Like a restart with other flags: what is not named goes back to its default. `extend` gets the context before the functions do. */
  async configure({
    uri = this.ownUri,
    peers = this.peers,
    minFreeBytes = 0,
    noDelete = false,
    trashMs = 0,
    log = pino({ level: 'error' }),
    blobs,
    peerSettings = {},
    joining,
    access,
    extend,
    tasks,
    events = {},
    ...rest
  } = {}) {
    await this.#closeDestinations();
    await this.context?.audit.flush();
    const eventOptions = check(EventOptions, events);
    const destinations = destinationsOf(eventOptions, 'a secret');
    const options = {
      emits: destinations.size > 0,
      name: this.name,
      uri,
      peers: peers.map(({ name, url, urls = [url] }) => ({ name, urls })),
      peerSettings: { defaults: defaultPeerSettings, byName: new Map(Object.entries(peerSettings)) },
      joining,
      minFreeBytes,
      noDelete,
      trashMs,
      blobs,
    };
    if (!isDeepStrictEqual(options, this.databaseOptions)) {
      await this.database?.close();
      Object.assign(this, { database: new Database(options), databaseOptions: options });
    }
    this.context = contextAround(this.database, destinations, {
      url: this.url,
      database: options,
      events: eventOptions,
      access: access ?? {},
      settings: { ...settings, ...rest },
      log,
      stopping: new AbortController().signal,
    });
    addOwnTaskTypes(this.context, check(TasksConfig, tasks));
    await extend?.(this.context);
    this.app = assemble(this.context);
  }

  /** When a peer's status is due again depends on the machine's speed, so here it always is. */
  async tick(token = '') {
    await this.db.collection('peerStatus').updateMany({}, { $set: { dueAt: new Date(0) } });
    return this.json('/sync-tick', { method: 'POST', headers: { authorization: `Bearer ${token}` } });
  }

  #closeDestinations() {
    return Promise.all([...(this.context?.destinations.values() ?? [])].map((part) => part.close()));
  }

  /** Empties the collections and keeps their indexes, which take far longer to make than most tests to run. */
  async empty() {
    await Promise.all(collections.map((name) => this.db.collection(name).deleteMany()));
  }

  /** The store is set up here, since a peer that had to wait for that on a busy machine would call this node dead. */
  async reset() {
    Object.assign(this, { calls: [], down: false, gate: undefined });
    await this.configure();
    await this.empty();
    await this.database.open();
  }

  /** Resolves with a function that puts the store back as it is now. */
  async backUp() {
    const saved = await Promise.all(collections.map((name) => this.db.collection(name).find().toArray()));
    return async () => {
      await this.empty();
      for (const [i, docs] of saved.entries())
        if (docs.length) await this.db.collection(collections[i]).insertMany(docs);
    };
  }

  /** How many documents hold fragments or their bytes. */
  async storedPieces() {
    const count = (name) => this.db.collection(name).countDocuments();
    return (await count('fragments')) + (await count('blobs'));
  }

  /** Ticks come back to a tombstone as it ages. Without those visits, only a late writer can have its bytes purged. */
  async cancelPurges() {
    await this.db.collection('files').updateMany({}, { $unset: { purgeAt: true } });
  }

  postBatch(parts, path = '/ingest', headers = {}) {
    return this.post(path, Buffer.concat(encodeBatch(parts)), { 'content-type': batchType, ...headers });
  }

  /** Posts a batch to /ingest, and resolves with each file's outcome. */
  async ingest(parts, copies = 1) {
    const response = await this.postBatch(parts, `/ingest?copies=${copies}`);
    if (!response.ok) throw new Error(`/ingest gave ${response.status}: ${await response.text()}`);
    return (await response.json()).files;
  }

  /** Sends whole samples, and insists that each is complete. */
  async store(samples, copies = 1) {
    const parts = [samples].flat().map((sample) => sample.whole());
    const failed = (await this.ingest(parts, copies)).find(({ state, error }) => error || state !== 'complete');
    if (failed) throw new Error(`a file was not stored: ${JSON.stringify(failed)}`);
  }

  info(id) {
    return this.json(`/files/${id}`);
  }

  async fragments(id) {
    return (await this.json(`/files/${id}/fragments?limit=1000`)).fragments;
  }

  /** The file as this node serves it while its peers are away. */
  async contentAlone(id) {
    const live = this.peers.filter((peer) => !peer.down);
    for (const peer of live) peer.down = true;
    try {
      return await this.content(id);
    } finally {
      for (const peer of live) peer.down = false;
    }
  }

  async close() {
    await this.#unpausing;
    await this.#closeDestinations();
    this.server.closeAllConnections();
    await Promise.all([once(this.server.close(), 'close'), this.database?.close(), this.mongo.close()]);
  }
}

/** The nodes of one test file, each a peer of the others. Every test finds them empty, with default settings but no trash. */
export function useNodes(...names) {
  const nodes = names.map((name) => new InProcessNode(name));
  for (const node of nodes) node.peers = nodes.filter((other) => other !== node);
  beforeAll(() => Promise.all(nodes.map((node) => node.listen())));
  beforeEach(() => Promise.all(nodes.map((node) => node.reset())));
  afterAll(() => Promise.all(nodes.map((node) => node.close())));
  return nodes;
}

/** Ticks the nodes in turn, round after round, until `check` stops throwing. A tick that fails ends the wait. */
export function tickUntil(nodes, check) {
  const round = async () => {
    for (const node of nodes) await node.tick().catch(fatal);
    await check();
    return true;
  };
  return until('ticks have done their work', round);
}

/** Holds a node's HTTP requests for `path` (or all of them) until `release` is called. */
export function stall(node, path) {
  const stalled = {};
  const released = new Promise((resolve) => {
    stalled.release = resolve;
  });
  stalled.reached = new Promise((resolve) => {
    node.gate = (asked) => {
      if (path !== undefined && asked !== path) return undefined;
      resolve();
      return released;
    };
  });
  return stalled;
}

/** A refusal as `[status, code]`. */
export async function refusal(request) {
  const response = await request;
  return [response.status, response.ok ? undefined : (await response.json()).error.code];
}
