import { EventEmitter } from 'node:events';
import { Mesh, NodeProcess } from '../../support/mesh.ts';
import { Mongod } from '../../support/mongod.ts';
import { reservePort } from '../../support/ports.ts';
import { Relay } from '../../support/relay.ts';

const names = ['a', 'b', 'c'];

/** Three nodes on three mongods, two watchers and a scheduler. Every link between two of them has its own relay. */
export class World {
  mesh = new Mesh();
  mongods = [];
  links = [];
  /** Says `fragments` whenever a request that carries some is on its way. */
  traffic = new EventEmitter().setMaxListeners(0);

  async start() {
    const { mesh } = this;
    await Promise.all(names.map(async () => this.mongods.push(await Mongod.start())));
    const ports = await Promise.all(names.map(() => reservePort()));
    const linkTo = (from, i) => this.#link(from, names[i], `http://127.0.0.1:${ports[i]}`);

    mesh.nodes = [];
    for (const [i, name] of names.entries()) {
      const others = [0, 1, 2].filter((j) => j !== i);
      const peers = await Promise.all(others.map(async (j) => `${names[j]}=${(await linkTo(name, j)).url}`));
      const uri = `${this.mongods[i].uri}/store`;
      const flags = ['--lease', '1s', '--tick-time', '1s', '--sync-batch', 8];
      const node = new NodeProcess({ name, port: ports[i], uri, peers: peers.join(','), flags });
      mesh.nodes.push(Object.assign(node, { mongod: this.mongods[i] }));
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
    await Promise.all([...this.links.map((link) => link.close()), ...this.mongods.map((mongod) => mongod.remove())]);
  }
}
