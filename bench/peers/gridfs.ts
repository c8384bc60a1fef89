import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { GridFSBucket, MongoClient } from 'mongodb';
import { findMongod } from '../../cli/local/find-mongod.ts';
import { mongodArguments } from '../../cli/local/mongod.ts';
import { MiB } from '../../shared/base/limits.ts';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import { verify } from '../corpus.ts';
import type { Lab } from '../lab.ts';
import { type Rig, three } from './rig.ts';

const uploadsInFlight = 16;

/** A three-member replica set, with the mongod and the settings of `dropmesh up`. Every write waits for all journals. */
export async function startGridFs(lab: Lab): Promise<Rig & { read(name: string): Promise<number> }> {
  const connect = (hosts: string, query: string): MongoClient => {
    const client = new MongoClient(`mongodb://${hosts}/bench?${query}`);
    lab.onClose(() => client.close());
    return client;
  };
  const hosts: string[] = [];
  for (const name of three) {
    const port = await reservePort();
    const flags = ['--replSet', 'bench', '--setParameter', 'shutdownTimeoutMillisForSignaledShutdown=0'];
    lab.start(await findMongod(console.error), [...mongodArguments(lab.folder(name), port), ...flags]);
    hosts.push(`127.0.0.1:${port}`);
  }
  const members = hosts.map((host) => connect(host, 'directConnection=true&readPreference=nearest').db());
  for (const member of members) await member.command({ ping: 1 });
  const config = { _id: 'bench', members: hosts.map((host, _id) => ({ _id, host })) };
  await members[0]?.admin().command({ replSetInitiate: config });
  const db = connect(hosts.join(','), 'replicaSet=bench&w=3&journal=true').db();
  const bucket = new GridFSBucket(db);
  // The first upload makes the indexes, which is no part of the measurement.
  await until('the replica set takes writes', () => pipeline(['x'], bucket.openUploadStream('first')).then(() => true));
  return {
    async copy({ folder, hashes, bytes }) {
      const large = bytes / hashes.size > MiB;
      const names = hashes.keys();
      const uploader = async (): Promise<void> => {
        for (const name of names) {
          const source = createReadStream(join(folder, name), large ? { highWaterMark: 16 * MiB } : {});
          await pipeline(source, bucket.openUploadStream(name, large ? { chunkSizeBytes: MiB } : {}));
        }
      };
      await Promise.all(Array.from({ length: uploadsInFlight }, uploader));
    },
    async verify(corpus) {
      for (const [i, member] of members.entries()) {
        const copy = new GridFSBucket(member);
        await verify(corpus, `member ${i}`, (name) => copy.openDownloadStreamByName(name));
      }
    },
    async read(name) {
      let bytes = 0;
      for await (const piece of bucket.openDownloadStreamByName(name)) bytes += piece.length;
      return bytes;
    },
  };
}
