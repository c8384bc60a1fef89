import type { ChildProcess } from 'node:child_process';
import { createHash, type Hash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { ofetch } from 'ofetch';
import { portFile } from '../../cli/local/mongod.ts';
import { defaultPeerSettings } from '../../shared/mesh/settings.ts';
import { unpack } from '../../shared/protocol/fragment.ts';
import type { Status } from '../../shared/protocol/status.ts';
import { core } from '../../shared/store/collections.ts';
import { Database } from '../../shared/store/database.ts';
import { loadParts } from '../../shared/store/read-fragments.ts';
import type { Store } from '../../shared/store/store.ts';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import type { Corpus } from '../corpus.ts';
import type { Lab } from '../lab.ts';
import { usageOf } from '../usage.ts';
import { type HttpRig, three } from './rig.ts';

export interface MeshNode {
  name: string;
  url: string;
}

const watcherFlags = ['--settle=0s', '--copies=3'];

/** `dropmesh up` as shipped, but for those flags. */
export class Dropmesh implements HttpRig {
  readonly nodes: [MeshNode, MeshNode, MeshNode];
  readonly up: ChildProcess;
  readonly token: string | undefined;
  readonly #lab: Lab;
  readonly #log = new EventEmitter();
  /** The id of the newest file of each name, from the watcher's log. */
  readonly #ids = new Map<string, string>();
  #drop = 'drop';

  private constructor(lab: Lab, port: number, extraFlags: string[], token?: string) {
    const places = ['--dir', lab.folder('data'), '--drop', lab.folder('drop'), '--port', port];
    this.up = lab.start(
      process.execPath,
      [lab.program, 'up', ...places, ...watcherFlags, ...extraFlags],
      token ? { DROPMESH_TOKEN: token } : {},
    );
    this.token = token;
    this.nodes = three.map((name, i) => ({ name, url: `http://127.0.0.1:${port + i}` })) as Dropmesh['nodes'];
    this.#lab = lab;
    this.up.on('exit', () => this.#log.listenerCount('error') && this.#log.emit('error', new Error('dropmesh ended')));
    this.#follow(this.up);
  }

  #follow({ stdout }: ChildProcess): void {
    createInterface(stdout as Readable).on('line', (line) => line.startsWith('{') && this.#onLog(line));
  }

  async #untilEach(what: string, holds: (status: Status) => unknown): Promise<void> {
    const headers = { authorization: `Bearer ${this.token}` };
    for (const { url } of this.nodes)
      await until(what, async () => holds(await ofetch<Status>(`${url}/status`, { headers })));
  }

  static async start(lab: Lab, extraFlags: string[] = [], token?: string): Promise<Dropmesh> {
    const mesh = new Dropmesh(lab, await reservePort(3), extraFlags, token);
    await mesh.#untilEach(
      'the watcher has reported, and a tick has run',
      (status) => status.producers[0] && status.lastSync,
    );
    return mesh;
  }

  /** The nodes call each other at these URLs. */
  static withPeersAt(lab: Lab, urls: string[]): Promise<Dropmesh> {
    const config = join(lab.folder('config'), 'config.json');
    writeFileSync(
      config,
      JSON.stringify({ peers: Object.fromEntries(three.map((name, i) => [name, { urls: [urls[i]] }])) }),
    );
    return Dropmesh.start(lab, ['--config', config, '--log-level=error']);
  }

  connected(): Promise<void> {
    return this.#untilEach('the peers answer', ({ peers, behind }) => !behind && peers.every(({ healthy }) => healthy));
  }

  /** From now on, files go through another watcher, which reaches the nodes at these URLs. */
  watchThrough(urls: string[]): Promise<void> {
    this.#drop = 'far';
    const args = ['watch', this.#lab.folder(this.#drop), '--name=far', '--nodes', urls.join(), ...watcherFlags];
    this.#follow(this.#lab.start(process.execPath, [this.#lab.program, ...args]));
    return this.#untilEach('the second watcher has reported', ({ producers }) => producers[1]);
  }

  async withoutTicks(work: () => Promise<unknown>): Promise<void> {
    const scheduler = usageOf(this.up).filter(({ role }) => role === 'tick');
    for (const { pid } of scheduler) process.kill(pid, 'SIGSTOP');
    await work().finally(() => scheduler.map(({ pid }) => process.kill(pid, 'SIGCONT')));
  }

  #onLog(line: string): void {
    const { msg, level, filename, id, copies } = JSON.parse(line) as Record<string, string> & { copies?: number };
    if (Number(level) >= 40 && !msg?.includes('cannot be seen from here')) console.error(line);
    if (msg !== 'stored' || copies !== 3 || !filename || !id) return;
    this.#ids.set(basename(filename), id);
    this.#log.emit(`stored ${filename.split('/')[0]}`);
  }

  /** Ends with the last receipt, each of which says that all three journals have the file. */
  async copy({ folder, hashes }: Corpus): Promise<void> {
    const batch = basename(folder);
    let left = hashes.size;
    this.#log.on(`stored ${batch}`, () => --left === 0 && this.#log.emit(`done ${batch}`));
    renameSync(folder, join(this.#lab.folder(this.#drop), batch));
    await once(this.#log, `done ${batch}`);
  }

  /** From the stores themselves, since a node that lacks a file would serve a peer's copy. */
  async verify({ hashes }: Pick<Corpus, 'hashes'>, nodes: MeshNode[] = this.nodes): Promise<void> {
    for (const node of nodes) {
      const stored = await hashesIn(await this.store(node));
      for (const [name, hash] of hashes)
        if (stored.get(name) !== hash) throw new Error(`${name} differs on node ${node.name}`);
    }
  }

  urlOf(name: string): string {
    return `${this.nodes[0].url}/files/${this.#ids.get(name)}/content`;
  }

  /** Resolves once every node has heard of every copy. */
  async settled(): Promise<void> {
    for (const node of this.nodes) {
      const { files } = (await this.store(node))[core];
      await until('no news is left to tell', async () => !(await files.findOne({ pending: { $gt: '' } })), 3_600_000);
    }
  }

  /** A node's store, behind its back. */
  store({ name }: MeshNode): Promise<Store> {
    const uri = `mongodb://127.0.0.1:${readFileSync(join(this.#lab.folder('data', name), portFile), 'utf8')}`;
    const peerSettings = { defaults: defaultPeerSettings, byName: new Map() };
    const database = new Database({
      name,
      uri,
      peers: [],
      peerSettings,
      minFreeBytes: 0,
      noDelete: true,
      emits: false,
    });
    this.#lab.onClose(() => database.close());
    return database.open();
  }
}

/** The SHA-256 of the bytes of each complete file, by its name without folders. */
async function hashesIn(store: Store): Promise<Map<string, string | undefined>> {
  const hashes = new Map<string, Hash>();
  for (let after: string | undefined = ''; after !== undefined; ) {
    const { parts, cut } = await loadParts(store, { filter: { _id: { $gt: after } } });
    for (const { id, fragments } of parts) {
      const hash = hashes.get(id) ?? createHash('sha256');
      for (const fragment of fragments) hash.update(unpack(fragment));
      hashes.set(id, hash);
    }
    after = cut;
  }
  const files = await store[core].files.find({ state: 'complete' }, { projection: { filename: 1 } }).toArray();
  return new Map(files.map(({ _id, filename }) => [basename(filename), hashes.get(_id)?.digest('hex')]));
}
