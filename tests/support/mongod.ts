import { rmSync } from 'node:fs';
import { MongoClient } from 'mongodb';
import { findMongod } from '../../cli/local/find-mongod.ts';
import { mongodArguments } from '../../cli/local/mongod.ts';
import { tempFolder } from './files.ts';
import { reservePort } from './ports.ts';
import { Process } from './process.ts';
import { until } from './wait.ts';

// Smaller journal files make a start and a recovery cheaper, and are as durable.
const frugal = [
  ...['--wiredTigerEngineConfigString', 'log=(file_max=20MB,prealloc=false)'],
  ...['--setParameter', 'diagnosticDataCollectionEnabled=false'],
];

/** A real mongod with its own folder, found and started as `dropmesh up` does it. */
export class Mongod extends Process {
  static async start(extraArgs = [], folder = tempFolder()) {
    const port = await reservePort();
    const mongod = new Mongod(await findMongod(console.log), [
      ...mongodArguments(folder, port),
      ...frugal,
      ...extraArgs,
    ]);
    Object.assign(mongod, { folder, port, uri: `mongodb://127.0.0.1:${port}` });
    return mongod.start().ready();
  }

  async ready() {
    await until('mongod answers', () =>
      withMongo(`${this.uri}/?directConnection=true`, (db) => db.command({ ping: 1 })),
    );
    return this;
  }

  async remove() {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }
}

/** Runs `use` on the URI's database, behind the product's back. */
export async function withMongo(uri, use) {
  const client = new MongoClient(uri, { serverSelectionTimeoutMS: 5000, promoteBuffers: true });
  try {
    return await use(client.db());
  } finally {
    await client.close();
  }
}

/** Flips one stored bit of a fragment, as a bad disk would. */
export async function flipStoredBit(db, id, index = 1) {
  const filter = { _id: new RegExp(`^${id}:${String(index).padStart(9, '0')}`), data: { $exists: true } };
  for (const collection of [db.collection('blobs'), db.collection('fragments')]) {
    const doc = await collection.findOne(filter);
    if (!doc) continue;
    doc.data[doc.data.length >> 1] ^= 1;
    await collection.updateOne({ _id: doc._id }, { $set: { data: doc.data } });
    return;
  }
  throw new Error(`no bytes are stored for fragment ${index} of ${id}`);
}
