import { EventEmitter } from 'node:events';
import { Mesh, NodeProcess } from '../../support/mesh.ts';
import { Mongod } from '../../support/mongod.ts';
import { reservePort } from '../../support/ports.ts';
import { Relay } from '../../support/relay.ts';
import { startGarage, startMinio } from '../../support/s3-servers.ts';
import { Bucket, Folder, keyIn } from '../places.ts';

const names = ['a', 'b', 'c'];

/** Three nodes on three mongods, two watchers and a scheduler. Every link between two of them has its own relay. */
export class World {
  mesh = new Mesh();
  mongods = [];
  links = [];
  /** Says `fragments` whenever a request that carries some is on its way. */
  traffic = new EventEmitter().setMaxListeners(0);

  /** `blobs` has each node's kind of blob store. Any four seeds in a row have both S3 servers, with a key and without. */
  async start(blobs, seed) {
    const { mesh } = this;
    if (blobs.includes('s3')) this.s3 = await (seed % 2 ? startGarage() : startMinio());
    await Promise.all(names.map(async () => this.mongods.push(await Mongod.start())));
    const ports = await Promise.all(names.map(() => reservePort()));
    const linkTo = (from, i) => this.#link(from, names[i], `http://127.0.0.1:${ports[i]}`);

    mesh.nodes = [];
    for (const [i, name] of names.entries()) {
      const others = [0, 1, 2].filter((j) => j !== i);
      const peers = await Promise.all(others.map(async (j) => `${names[j]}=${(await linkTo(name, j)).url}`));
      const uri = `${this.mongods[i].uri}/store`;
      const flags = ['--lease', '1s', '--tick-time', '1s', '--sync-batch', 8];
      const place = await this.#place(blobs[i]);
      if (place) flags.push('--blobs', place.target, ...(seed % 4 < 2 ? ['--blob-key', keyIn(mesh.folder())] : []));
      const node = new NodeProcess({ name, port: ports[i], uri, peers: peers.join(','), flags, env: this.s3?.env });
      mesh.nodes.push(Object.assign(node, { mongod: this.mongods[i], place }));
      mesh.processes.push(node.process);
    }
    this.nodes = mesh.nodes;
    await Promise.all(this.nodes.map((node) => node.start()));

    this.watchers = [];
    for (const name of ['p1', 'p2']) {
      const nodes = (await Promise.all(names.map((_, i) => linkTo(name, i)))).map((link) => link.url).join(',');
      const folder = mesh.folder();
      const flags = { name, nodes, settle: '100ms', hold: '700ms', rescan: '1s', 'fragment-size': '24KiB', pass: 3 };
      this.watchers.push({ name, folder, process: mesh.watch(folder, flags) });
    }
    this.scheduler = mesh.run(['tick', '--nodes', mesh.urls, '--every', '1s']);
  }

  #place(kind) {
    return { mongo: () => undefined, folder: () => new Folder(this.mesh.folder()), s3: () => Bucket.on(this.s3) }[
      kind
    ]();
  }

  async #link(from, to, target) {
    const link = Object.assign(await Relay.start(target), { from, to, fault: undefined });
    link.intercept = (request, forward) => {
      if (/^\/(ingest|sync-receive)/.test(request.path) && request.body.length > 2000) this.traffic.emit('fragments');
      return link.fault ? link.fault(request, forward) : forward();
    };
    this.links.push(link);
    return link;
  }

  /** What the processes last said, for a failure's message. */
  get lastWords() {
    const named = [...(this.nodes ?? []), ...(this.watchers ?? [])];
    const tail = ({ output }) =>
      output
        .split('\n')
        .filter((line) => !line.includes('"stored"'))
        .slice(-8)
        .join('\n');
    return named.map(({ name, process }) => `--- ${name}\n${tail(process)}`).join('\n');
  }

  async close() {
    await this.mesh.close();
    await this.s3?.remove();
    await Promise.all([...this.links.map((link) => link.close()), ...this.mongods.map((mongod) => mongod.remove())]);
  }
}
