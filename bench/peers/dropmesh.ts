import type { ChildProcess } from 'node:child_process';
import { createHash, type Hash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { readFileSync, renameSync } from 'node:fs';
import { devNull } from 'node:os';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { ofetch } from 'ofetch';
import { portFile } from '../../cli/local/mongod.ts';
import { defaultPeerSettings } from '../../shared/mesh/settings.ts';
import { unpack } from '../../shared/protocol/fragment.ts';
import { core } from '../../shared/store/collections.ts';
import { Database } from '../../shared/store/database.ts';
import { loadParts } from '../../shared/store/read-fragments.ts';
import type { Store } from '../../shared/store/store.ts';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import type { Corpus } from '../corpus.ts';
import { type Lab, run } from '../lab.ts';
import { type ServingRig, three } from './rig.ts';

export interface MeshNode {
  name: string;
  url: string;
}

/** `dropmesh up` as shipped, but for --settle 0s and --copies 3. */
export class Dropmesh implements ServingRig {
  readonly nodes: [MeshNode, MeshNode, MeshNode];
  readonly up: ChildProcess;
  readonly #lab: Lab;
  readonly #log = new EventEmitter();
  /** The id of the newest file of each name, from the watcher's log. */
  readonly #ids = new Map<string, string>();

  private constructor(lab: Lab, port: number, extraFlags: string[]) {
    const places = ['--dir', lab.folder('data'), '--drop', lab.folder('drop'), '--port', port];
    this.up = lab.start(process.execPath, [lab.program, 'up', ...places, '--settle=0s', '--copies=3', ...extraFlags]);
    this.nodes = three.map((name, i) => ({ name, url: `http://127.0.0.1:${port + i}` })) as Dropmesh['nodes'];
    this.#lab = lab;
    this.up.on('exit', () => this.#log.listenerCount('error') && this.#log.emit('error', new Error('dropmesh ended')));
    createInterface(this.up.stdout as Readable).on('line', (line) => line.startsWith('{') && this.#onLog(line));
  }

  static async start(lab: Lab, extraFlags: string[] = []): Promise<Dropmesh> {
    const mesh = new Dropmesh(lab, await reservePort(3), extraFlags);
    for (const { url } of mesh.nodes) {
      await until('the watcher has reported, and a tick has run', async () => {
        const { producers, lastSync } = await ofetch<{ producers: unknown[]; lastSync: string | null }>(
          `${url}/status`,
        );
        return producers.length > 0 && lastSync;
      });
    }
    return mesh;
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
    renameSync(folder, join(this.#lab.folder('drop'), batch));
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

  async read(name: string): Promise<number> {
    const url = `${this.nodes[0].url}/files/${this.#ids.get(name)}/content`;
    return Number((await run('curl', ['-fsS', '--noproxy', '*', '-o', devNull, '-w', '%{size_download}', url])).stdout);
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
