import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  PutObjectCommand,
  paginateListObjectsV2,
  S3Client,
} from '@aws-sdk/client-s3';
import { sourcesIn } from '../support/files.ts';

// A node's folder or bucket, behind the product's back. Keys start with the storeId.

class Place {
  /** The stores whose stamps were wiped. */
  wiped = new Set();

  /** Without the stamps. */
  async blobs(storeId = '') {
    return (await this.keys()).filter((key) => key.startsWith(storeId) && !key.endsWith('/stamp.json'));
  }

  async flipBit(key, at) {
    const bytes = await this.read(key);
    bytes[at] ^= 1;
    await this.overwrite(key, bytes);
  }
}

export class Folder extends Place {
  constructor(target) {
    super();
    this.target = target;
  }

  keys() {
    return existsSync(this.target) ? sourcesIn(this.target) : [];
  }

  read(key) {
    return readFileSync(join(this.target, key));
  }

  overwrite(key, bytes) {
    writeFileSync(join(this.target, key), bytes, { flag: 'r+' });
  }

  wipe() {
    for (const name of readdirSync(this.target)) {
      this.wiped.add(name);
      rmSync(join(this.target, name), { recursive: true });
    }
  }
}

export class Bucket extends Place {
  static async on(server) {
    const name = await server.makeBucket();
    return Object.assign(new Bucket(), { server, name, target: `s3://${name}` });
  }

  async #use(work) {
    const { url: endpoint, env } = this.server;
    const credentials = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY };
    const checksums = { requestChecksumCalculation: 'WHEN_REQUIRED', responseChecksumValidation: 'WHEN_REQUIRED' };
    const client = new S3Client({ endpoint, region: env.AWS_REGION, credentials, forcePathStyle: true, ...checksums });
    return work(client).finally(() => client.destroy());
  }

  keys() {
    return this.#use(async (client) => {
      const keys = [];
      for await (const { Contents = [] } of paginateListObjectsV2({ client }, { Bucket: this.name }))
        keys.push(...Contents.map(({ Key }) => Key));
      return keys;
    });
  }

  read(Key) {
    return this.#use(async (s3) => buffer((await s3.send(new GetObjectCommand({ Bucket: this.name, Key }))).Body));
  }

  overwrite(Key, Body) {
    return this.#use((s3) => s3.send(new PutObjectCommand({ Bucket: this.name, Key, Body })));
  }

  wipe() {
    return this.#use(async (s3) => {
      for (const Key of await this.keys()) {
        this.wiped.add(Key.split('/')[0]);
        await s3.send(new DeleteObjectCommand({ Bucket: this.name, Key }));
      }
    });
  }
}

/** Makes a file for --blob-key. */
export function keyIn(folder) {
  const path = join(folder, 'key');
  writeFileSync(path, randomBytes(32).toString('hex'));
  return path;
}
