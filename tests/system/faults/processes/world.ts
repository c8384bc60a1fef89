import { EventEmitter } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { MiB } from '../../../../shared/base/limits.ts';
import { clientOf, token } from '../../../access/support.ts';
import { dropFile } from '../../../support/files.ts';
import { Mesh, NodeProcess } from '../../../support/mesh.ts';
import { Mongod } from '../../../support/mongod.ts';
import { reservePort } from '../../../support/ports.ts';
import { program } from '../../../support/process.ts';
import { Relay } from '../../../support/relay.ts';
import { startGarage, startMinio } from '../../../support/s3-servers.ts';
import { buildRelease, releases } from '../../compatibility/release.ts';
import { Disk } from '../../disks/disk.ts';
import { keyIn } from '../../places.ts';
import { blobKinds, makePlaces } from '../stores.ts';

const names = ['a', 'b', 'c', 'd'];

/**
 * Three nodes, of which a starts on the first release, and a fourth that will join; two sites and a scheduler. Each
 * mongod, folder of blobs and drop folder has a disk of its own, and each link to a node a relay.
 */
export class World {
  mesh = new Mesh();
  /** The members. */
  nodes = [];
  links = [];
  sites = [];
  flipped = new Set();
  /** Says `fragments` whenever a request that carries some is on its way. */
  traffic = new EventEmitter().setMaxListeners(0);
  #disks = [];
  #mongods = [];

  /** Any four seeds in a row have both S3 servers, with a key and without. */
  async start(seed, random) {
    const { mesh } = this;
    this.s3 = await (seed % 2 ? startGarage() : startMinio());
    mesh.env = { ...this.s3.env, DROPMESH_TOKEN: token };
    this.ports = Object.fromEntries(await Promise.all(names.map(async (name) => [name, await reservePort()])));
    const coldKind = (i) => i === 1 + (seed % 3) && blobKinds[1 + (seed % 2)];
    const all = await Promise.all(names.map((name, i) => this.#makeNode(name, seed % 4 < 2, coldKind(i))));
    for (const [i, node] of all.entries()) node.hot = blobKinds[i] ?? random.pick(blobKinds);
    const [a, b, c, d] = all;
    a.isOld = true;
    this.nodes = [a, b, c];
    mesh.nodes = all;
    this.newcomer = d;
    // The victim may lose its store at any time, the leaver is retired, and the keeper delivers the runs.
    this.keeper = random.pick([b, c]);
    [this.victim, this.leaver] = random.shuffle(this.nodes.filter((node) => node !== this.keeper));
    this.delivery = join(this.keeper.blobDisk.path, 'delivery');
    mkdirSync(this.delivery);
    const config = JSON.stringify({ tasks: { folders: { delivery: this.delivery } } });
    this.keeper.flags.push('--config', dropFile(mesh.folder(), 'config.json', config));
    d.flags.push('--join', this.keeper.url, '--advertise', await this.#link('d'));

    for (const name of ['scanner', 'instrument']) await this.#makeSite(name);
    await Promise.all(this.#disks.map((disk) => disk.sync()));
    await Promise.all(this.nodes.map((node) => this.startNode(node)));
    for (const site of this.sites) this.startWatcher(site);
    this.scheduler = mesh.run(['tick', '--nodes', all.map(({ url }) => url).join()]);
    const params = { folder: 'delivery', runs: true, follow: true };
    await clientOf(this.keeper).startTask({ type: 'export', params });
  }

  #disk(bytes) {
    this.#disks.push(new Disk(bytes));
    return this.#disks.at(-1);
  }

  async #makeNode(name, hasKey, coldKind) {
    const [storeDisk, blobDisk] = [this.#disk(768 * MiB), this.#disk(256 * MiB)];
    const mongod = await Mongod.start([], storeDisk.path);
    this.#mongods.push(mongod);
    const others = ['a', 'b', 'c'].filter((other) => other !== name);
    const peers = await Promise.all(others.map(async (other) => `${other}=${await this.#link(other, name)}`));
    const { env } = this.mesh;
    const node = new NodeProcess({
      name,
      port: this.ports[name],
      uri: `${mongod.uri}/store`,
      peers: peers.join(),
      env,
    });
    const places = await makePlaces(blobDisk.path, this.s3, coldKind);
    const flags = [
      ...(hasKey ? ['--blob-key', keyIn(this.mesh.folder())] : []),
      ...(places.cold ? ['--cold-blobs', places.cold.target, '--cold-after', '10s'] : []),
    ];
    this.mesh.processes.push(node.process);
    const disks = [mongod, blobDisk];
    return Object.assign(node, { mongod, storeDisk, blobDisk, places, flags, disks, parts: [node.process, ...disks] });
  }

  /** With its present release and blob store. */
  startNode(node) {
    const quick = ['--lease', '1s', '--tick-time', '1s', '--sync-batch', 32];
    if (node.isOld) return node.restart(quick, buildRelease(releases[0]));
    return node.restart([...quick, ...node.flags, '--blobs', node.places[node.hot]?.target ?? 'mongo'], program);
  }

  async whileStopped(node, work) {
    await node.process.kill();
    await work();
    await this.startNode(node);
  }

  async #makeSite(name) {
    const disk = this.#disk(64 * MiB);
    const urls = await Promise.all(['a', 'b', 'c'].map((to) => this.#link(to, name)));
    const marker = name === 'instrument' && { marker: 'DONE' };
    const site = { name, disk, folder: join(disk.path, 'drop'), flags: { nodes: urls.join(), ...marker } };
    mkdirSync(site.folder);
    this.sites.push(site);
    this[name] = site;
  }

  startWatcher(site) {
    const quick = { settle: '100ms', hold: '700ms', rescan: '1s', 'fragment-size': '40KiB', pass: 3 };
    site.process = this.mesh.watch(site.folder, { name: site.name, copies: 2, ...quick, ...site.flags });
  }

  /** Resolves with its URL. */
  async #link(to, from?) {
    const link = Object.assign(await Relay.start(`http://127.0.0.1:${this.ports[to]}`), { from, to });
    link.intercept = (request, forward) => {
      if (link.isGone) return undefined;
      if (/^\/(ingest|sync-receive)/.test(request.path) && request.body.length > 2000) this.traffic.emit('fragments');
      return link.fault ? link.fault(request, forward) : forward();
    };
    this.links.push(link);
    return link.url;
  }

  eachAlone(check) {
    for (const link of this.links) link.isGone = true;
    return Promise.all(this.nodes.map(check));
  }

  /** What the processes last said, for a failure's message. */
  get lastWords() {
    const tail = ({ output }) =>
      output
        .split('\n')
        .filter((line) => !line.includes('"stored"'))
        .slice(-8)
        .join('\n');
    const named = [...this.nodes, ...this.sites, ...(this.follower ? [this.follower] : [])];
    return named.map(({ name, process }) => `--- ${name}\n${process && tail(process)}`).join('\n');
  }

  async close() {
    await this.mesh.close();
    await Promise.all([this.s3?.remove(), ...this.links.map((link) => link.close())]);
    await Promise.all(this.#mongods.map((mongod) => mongod.kill()));
  }
}
