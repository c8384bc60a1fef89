import type { ChildProcess } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { readFileSync, renameSync } from 'node:fs';
import { get, type IncomingMessage } from 'node:http';
import { devNull } from 'node:os';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { type Db, MongoClient } from 'mongodb';
import { ofetch } from 'ofetch';
import { portFile } from '../../cli/local/mongod.ts';
import type { FileInfo } from '../../shared/protocol/file-info.ts';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import { type Corpus, verify } from '../corpus.ts';
import { type Lab, run } from '../lab.ts';
import { type ServingRig, three } from './rig.ts';

const program = fileURLToPath(new URL('../../dist/dropmesh.js', import.meta.url));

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
    this.up = lab.start(process.execPath, [program, 'up', ...places, '--settle=0s', '--copies=3', ...extraFlags]);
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

  /** Every complete file in the node's own store. */
  async list({ url }: MeshNode): Promise<FileInfo[]> {
    const files: FileInfo[] = [];
    for (let cursor: string | null = ''; cursor !== null; ) {
      const query: object = { limit: 1000, cursor };
      const page = await ofetch<{ files: FileInfo[]; next: string | null }>(`${url}/files`, { query });
      files.push(...page.files);
      cursor = page.next;
    }
    return files;
  }

  /** A node that lacks a file would serve a peer's copy, so the ids come from its own list. */
  async verify(corpus: Pick<Corpus, 'hashes'>, nodes: MeshNode[] = this.nodes): Promise<void> {
    for (const node of nodes) {
      const ids = new Map((await this.list(node)).reverse().map(({ filename, id }) => [basename(filename), id]));
      await verify(corpus, `node ${node.name}`, (name) => content(node, ids.get(name)));
    }
  }

  async read(name: string): Promise<number> {
    const url = `${this.nodes[0].url}/files/${this.#ids.get(name)}/content`;
    return Number((await run('curl', ['-fsS', '--noproxy', '*', '-o', devNull, '-w', '%{size_download}', url])).stdout);
  }

  /** Resolves once every node has heard of every copy. */
  async settled(): Promise<void> {
    for (const node of this.nodes) {
      const files = this.store(node).collection('files');
      await until('no news is left to tell', async () => !(await files.findOne({ pending: { $gt: '' } })), 3_600_000);
    }
  }

  /** A node's database, behind its back. */
  store({ name }: MeshNode): Db {
    const port = readFileSync(join(this.#lab.folder('data', name), portFile), 'utf8');
    const client = new MongoClient(`mongodb://127.0.0.1:${port}`);
    this.#lab.onClose(() => client.close());
    return client.db(`dropmesh_${name}`);
  }
}

async function content({ url }: MeshNode, id: string | undefined): Promise<IncomingMessage> {
  const [response] = (await once(get(`${url}/files/${id}/content`), 'response')) as [IncomingMessage];
  if (response.statusCode !== 200) throw new Error(`${url} answered ${response.statusCode} for the file ${id}`);
  return response;
}
