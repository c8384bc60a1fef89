import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, inject, test } from 'vitest';
import { decodeBatch } from '../../shared/protocol/batch.ts';
import { dropFile, heldIn, sourcesIn } from '../support/files.ts';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { Process, program } from '../support/process.ts';
import { Relay } from '../support/relay.ts';
import { until } from '../support/wait.ts';

/** A relay that keeps each batch that the node has answered, and lets a test step in. */
class Tap {
  batches = [];
  /** May hold up, replace or lose the reply to one batch. */
  onBatch = (_parts, forward) => forward();

  constructor(relay) {
    Object.assign(this, { relay, url: relay.url });
    relay.intercept = (request, forward) => {
      if (!request.path.startsWith('/ingest')) return forward();
      const parts = decodeBatch(request.body);
      const recorded = () => forward().finally(() => this.batches.push(parts));
      return this.onBatch(parts, recorded, request);
    };
  }

  /** The index of every fragment that reached the node, in rising order, with repeats. */
  get indexes() {
    return this.batches
      .flat()
      .flatMap(indexesOf)
      .sort((a, b) => a - b);
  }

  /** Runs `act` once: after the node has answered the first matching batch, and before the watcher hears of it. */
  beforeReply(matches, act) {
    return new Promise((resolve, reject) => {
      let armed = true;
      this.onBatch = async (parts, forward) => {
        const hit = armed && parts.some(matches);
        if (hit) armed = false;
        const reply = await forward();
        if (hit) await Promise.resolve(parts).then(act).then(resolve, reject);
        return reply;
      };
    });
  }
}

export const indexesOf = (part) => part.fragments.map(({ index }) => index);
export const hasManifest = (part) => part.manifest !== undefined;
export const onlyManifest = (part) => hasManifest(part) && part.fragments.length === 0;
export const upTo = (count) => Array.from({ length: count }, (_, i) => i + 1);

/** One drop folder with a producer name of its own, so that tests can share nodes. */
export class Site {
  name = `p-${randomUUID().slice(0, 8)}`;
  processes = [];
  #cleanups = [];

  constructor(mesh) {
    const folder = mesh.folder();
    // `view` is the folder as the test reaches it, which differs once it is mounted in a namespace.
    Object.assign(this, { mesh, node: mesh.nodes[0], folder, view: folder });
  }

  start(command, ...args) {
    const process = new Process(command, args.map(String)).start();
    this.processes.push(process);
    return process;
  }

  /** `flags` override the quick defaults, and undefined gives the product's own. `wrapper` is a command prefix. */
  watch(flags = {}, wrapper = []) {
    const all = Object.entries({ name: this.name, nodes: this.mesh.urls, settle: '0s', hold: '0s', ...flags });
    const args = all.filter(([, value]) => value !== undefined).map(([name, value]) => `--${name}=${value}`);
    return this.start(...wrapper, process.execPath, program, 'watch', this.folder, ...args);
  }

  once(flags, wrapper) {
    return this.watch({ ...flags, once: true }, wrapper).exited;
  }

  async tap(node = this.node) {
    const relay = await Relay.start(node.url);
    this.defer(() => relay.close());
    return new Tap(relay);
  }

  /** Nodes that this test alone uses, and may harm. */
  async ownMesh(uris) {
    this.mesh = await Mesh.start(uris);
    this.node = this.mesh.nodes[0];
    this.defer(() => this.mesh.close());
    return this.mesh;
  }

  defer(cleanup) {
    this.#cleanups.push(cleanup);
  }

  path(filename) {
    return join(this.view, filename);
  }

  drop(filename, bytes) {
    return dropFile(this.folder, filename, bytes);
  }

  get sources() {
    return sourcesIn(this.view);
  }

  get held() {
    return existsSync(this.path('.dropmesh/held')) ? heldIn(this.view) : [];
  }

  get state() {
    return readFileSync(this.path('.dropmesh/state.jsonl'), 'utf8');
  }

  /** For the next start: a state with a damaged header is written anew, through a draft. Returns the undo. */
  forbidSaving() {
    const path = this.path('.dropmesh/state.jsonl');
    writeFileSync(path, `x${this.state}`);
    mkdirSync(`${path}.new`);
    return () => rmdirSync(`${path}.new`);
  }

  /** Waits until nothing is held, and only these sources are left. */
  drained(left = []) {
    return until(`only [${left}] is left`, () => `${this.sources}` === `${left}` && this.held.length === 0);
  }

  holding(count) {
    return until(`${count} originals are held`, () => this.held.length === count);
  }

  /** By name, then oldest version first. */
  async files(query = {}, node = this.node) {
    const files = await node.files({ producer: this.name, ...query });
    const keyOf = ({ filename, timestamp }) => `${filename}\0${timestamp}`;
    return files.sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
  }

  /** [filename, content] of every complete file, in the order of `files`. */
  async stored(encoding = 'utf8', node = this.node) {
    const read = async ({ id, filename }) => [filename, (await node.content(id)).toString(encoding)];
    return Promise.all((await this.files({}, node)).map(read));
  }

  /** Waits until the node's /status has a report of this producer that matches. */
  async reports(matches, timeoutMs) {
    let last: unknown;
    return until(
      `the report matches ${matches}`,
      async () => {
        last = (await this.node.status()).producers.find(({ name }) => name === this.name);
        return last?.reportedAt && matches(last) && last;
      },
      timeoutMs,
    ).catch((error) => {
      throw new Error(`${error.message}; it is ${JSON.stringify(last)}`);
    });
  }

  /** Waits until the report gives such a reason for the file. */
  reportsProblem(filename, state, reason) {
    const matches = (problem) =>
      problem.filename === filename && problem.state === state && reason.test(problem.reason);
    return this.reports(({ problems }) => problems.some(matches));
  }

  async close() {
    await Promise.all(this.processes.map((process) => process.kill()));
    for (const cleanup of this.#cleanups) await cleanup();
  }
}

export function databases(count) {
  return upTo(count).map(() => freshDatabase(inject('mongoUri')));
}

/** A concurrent `test` whose every case gets a `site`, on nodes that the file shares. */
export function testWithNodes(count) {
  let mesh: Mesh;
  beforeAll(async () => {
    mesh = await Mesh.start(databases(count));
  });
  afterAll(() => mesh?.close());
  return test.extend({
    site: async ({ task }, use) => {
      const site = new Site(mesh);
      await use(site);
      await site.close();
      if (task.result?.state === 'fail') for (const { output } of site.processes) console.log(output.slice(-3000));
    },
  }).concurrent;
}
