import { ofetch } from 'ofetch';
import { KiB } from '../../shared/base/limits.ts';
import { sha256 } from '../../shared/protocol/file.ts';
import { core } from '../../shared/store/collections.ts';
import type { FileDoc, FragmentDoc } from '../../shared/store/documents.ts';
import { fragmentKey } from '../../shared/store/keys.ts';
import type { Store } from '../../shared/store/store.ts';
import { reservePort } from '../../tests/support/ports.ts';
import { type Figure, median, shown } from '../figures.ts';
import { type Lab, run, timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { three } from '../peers/rig.ts';
import type { Workload } from './workload.ts';

const batch = 10_000;
const longAgo = Date.UTC(2026, 0, 1);

/** A record as an ingest leaves it. Sending a million files would take a quarter of an hour for each figure. */
function recordOf(number: number, holders: string[], pending: string[]): FileDoc {
  const [hash, timestamp] = [sha256(String(number)), longAgo + number];
  return {
    ...{
      _id: hash.slice(0, 32),
      producer: 'p1',
      filename: `run${number % 10}/${number}.dat`,
      timestamp,
      total: 1,
      bare: false,
    },
    ...{ state: 'complete', at: new Date(timestamp), storedAt: new Date(timestamp), unloggedCompletion: true },
    ...{ holders, copies: holders.length + 1, pending },
    manifest: { size: 4 * KiB, sha256: hash, digest: hash, mtime: timestamp },
  };
}

/** Without its bytes, which no figure here reads. */
function fragmentOf({ _id, at, pending }: FileDoc): FragmentDoc {
  const content = { size: 0, length: 0, checksum: sha256(''), codec: 'none', crc: 0, data: Buffer.alloc(0) } as const;
  return { _id: fragmentKey(_id, 1), ...content, creationDate: at, pending };
}

async function plant(store: Store, count: number, holders: string[], pending: string[]): Promise<void> {
  for (let first = 0; first < count; first += batch) {
    const files = Array.from({ length: Math.min(batch, count - first) }, (_, i) =>
      recordOf(first + i, holders, pending),
    );
    await store[core].files.insertMany(files);
    if (pending.length > 0) await store[core].fragments.insertMany(files.map(fragmentOf));
  }
}

/** Of 61 calls. One that says `ran: false` met the scheduler's own tick, and does not count. */
async function typicalMs(url: string, method = 'GET'): Promise<number> {
  const samples: number[] = [];
  while (samples.length < 61) {
    let reply: { ran?: boolean } = {};
    const seconds = await timed(async () => {
      reply = await ofetch(url, { method });
    });
    if (reply.ran !== false) samples.push(1000 * seconds);
  }
  return median(samples);
}

async function figuresOf(label: string, { nodes: [{ url }] }: Dropmesh): Promise<Figure[]> {
  await run('sync');
  return [
    { row: `${label}: a page of /files, ms`, value: await typicalMs(`${url}/files`) },
    { row: `${label}: /status, ms`, value: await typicalMs(`${url}/status`) },
    { row: `${label}: /metrics, ms`, value: await typicalMs(`${url}/metrics`) },
    { row: `${label}: an idle tick, ms`, value: await typicalMs(`${url}/sync-tick`, 'POST') },
  ];
}

async function onAllNodes(lab: Lab, count: number): Promise<Figure[]> {
  const mesh = await Dropmesh.start(lab);
  await mesh.connected();
  const stores = await Promise.all(mesh.nodes.map((node) => mesh.store(node)));
  const othersOf = (own: Store): string[] => stores.filter((store) => store !== own).map(({ storeId }) => storeId);
  await mesh.withoutTicks(() => Promise.all(stores.map((store) => plant(store, count, othersOf(store), []))));
  const [label, tree] = [`${shown(count)} files stored`, `${mesh.nodes[0].url}/tree/p1/`];
  return [
    ...(await figuresOf(label, mesh)),
    { row: `${label}: a level of /tree with 10 folders, ms`, value: await typicalMs(tree) },
    { row: `${label}: a page of /tree with 100 files, ms`, value: await typicalMs(`${tree}run5/?limit=100`) },
  ];
}

/** Every file is short of copies, and every fragment waits for both peers. A node that has never met them refuses /tree. */
async function onOneNode(lab: Lab, count: number): Promise<Figure[]> {
  const nowhere = `http://127.0.0.1:${await reservePort()}`;
  const mesh = await Dropmesh.withPeersAt(
    lab,
    three.map(() => nowhere),
  );
  await plant(await mesh.store(mesh.nodes[0]), count, [], three.slice(1));
  return figuresOf(`${shown(count)} files, peers down`, mesh);
}

export const growCatalogue: Workload = (_folder, { count = 10_000 }) => ({
  async dropmesh(outer) {
    const figures: Figure[] = [];
    for (const measure of [onAllNodes, onOneNode])
      for (const times of [1, 100]) figures.push(...(await outer.nested((lab) => measure(lab, count * times))));
    return figures;
  },
});
