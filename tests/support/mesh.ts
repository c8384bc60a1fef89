import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Api } from './api.ts';
import { tempFolder } from './files.ts';
import { withMongo } from './mongod.ts';
import { reservePort } from './ports.ts';
import { dropmesh, program } from './process.ts';
import { until } from './wait.ts';

export function freshDatabase(mongoUri) {
  return `${mongoUri}/test_${randomUUID().slice(0, 8)}`;
}

/** One real `dropmesh node` process and its routes. */
export class NodeProcess extends Api {
  constructor({ name, port, uri, peers = '', flags = [], env = {}, release }) {
    super(`http://127.0.0.1:${port}`, { token: env.DROPMESH_TOKEN });
    const args = ['node', '--name', name, '--port', port, '--mongo', uri, '--peers', peers, '--min-free', 0];
    Object.assign(this, { name, port, uri, peers, args, process: dropmesh([...args, ...flags], { env, release }) });
  }

  async start() {
    this.process.start();
    await this.healthy();
    return this;
  }

  /** With these flags in place of the earlier ones. */
  async restart(flags = [], release = program) {
    await this.process.stop();
    this.process.args = [release, ...this.args, ...flags].map(String);
    return this.start();
  }

  async healthy() {
    await until(`node ${this.name} is healthy`, async () => (await this.request('/health')).ok).catch((error) => {
      throw new Error(`${error.message}:\n${this.process.output}`);
    });
  }

  withStore(use) {
    return withMongo(this.uri, use);
  }
}

/** Real processes: nodes a, b, c..., and the watchers and schedulers that a test asks for. `close` ends them all. */
export class Mesh {
  root = tempFolder();
  processes = [];

  /** One node for each database URI. `releases` has, by name, the nodes that run another program than today's. */
  static async start(uris, { flags, env, releases = {} } = {}) {
    const mesh = new Mesh();
    const ports = await Promise.all(uris.map(() => reservePort()));
    const names = uris.map((_, i) => String.fromCharCode(97 + i));
    const peers = names.map((name, i) => `${name}=http://127.0.0.1:${ports[i]}`).join(',');
    mesh.env = env;
    mesh.nodes = names.map(
      (name, i) => new NodeProcess({ name, port: ports[i], uri: uris[i], peers, flags, env, release: releases[name] }),
    );
    mesh.processes.push(...mesh.nodes.map((node) => node.process));
    await Promise.all(mesh.nodes.map((node) => node.start()));
    return mesh;
  }

  get urls() {
    return this.nodes.map((node) => node.url).join(',');
  }

  run(args, release) {
    const process = dropmesh(args, { env: this.env, release }).start();
    this.processes.push(process);
    return process;
  }

  /** A further process for a node. */
  twin({ name, uri, peers }, flags) {
    return reservePort().then((port) => {
      const twin = new NodeProcess({ name, port, uri, peers, flags, env: this.env });
      this.processes.push(twin.process);
      return twin.start();
    });
  }

  folder() {
    const folder = join(this.root, randomUUID().slice(0, 8));
    mkdirSync(folder);
    return folder;
  }

  /** `flags` override the quick defaults; true stands for a switch. */
  watch(folder, flags = {}, release = undefined) {
    const all = Object.entries({ name: 'p1', nodes: this.urls, settle: '0s', hold: '0s', ...flags });
    return this.run(['watch', folder, ...all.map(([name, value]) => `--${name}=${value}`)], release);
  }

  /** Ticks the nodes until each lists `count` complete files and has no backlog. */
  converge(count, nodes = this.nodes) {
    return until(`every node has ${count} files`, async () => {
      await Promise.all(nodes.map((node) => node.tick()));
      const done = async (node) => (await node.status()).backlog === 0 && (await node.files()).length === count;
      return (await Promise.all(nodes.map(done))).every(Boolean);
    });
  }

  async close() {
    await Promise.all(this.processes.map((process) => process.kill()));
    rmSync(this.root, { recursive: true, force: true });
  }
}
