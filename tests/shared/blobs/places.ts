import { once } from 'node:events';
import { mkdirSync, readFileSync, renameSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { dirname, join } from 'node:path';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import { afterAll, beforeAll, beforeEach, onTestFinished } from 'vitest';
import { sourcesIn, tempFolder } from '../../support/files.ts';

/** A folder or a bucket as an operator reaches it, apart from the product's code. */
class TestPlace {
  /** All but the stamps, or those of one file. */
  async blobs(file) {
    return (await this.names()).filter((name) => !name.endsWith('stamp.json') && (!file || name.includes(file.id)));
  }

  /** Makes the blobs that none of the node's records names a day older. Their names tell their age. */
  async age(node) {
    const named = await node.db.collection('fragments').distinct('blob.key');
    for (const name of (await this.blobs()).filter((name) => !named.some((key) => name.endsWith(key)))) {
      const older = name.replace(/-(\d{13})-(?=[^-]*$)/, (_, ms) => `-${ms - 86_400_000}-`);
      await this.write(older, await this.read(name));
      await this.remove(name);
    }
  }

  /** Resolves with a function that puts the place back as it is now. */
  async backUp() {
    const saved = await Promise.all((await this.names()).map(async (name) => [name, await this.read(name)]));
    return async () => {
      for (const name of await this.names()) await this.remove(name);
      for (const [name, bytes] of saved) await this.write(name, bytes);
    };
  }
}

export class Folder extends TestPlace {
  #root = tempFolder();
  target = join(this.#root, 'blobs');

  constructor() {
    super();
    mkdirSync(this.target);
    onTestFinished(() => rmSync(this.#root, { recursive: true }));
  }

  names = () => sourcesIn(this.target);
  read = (name) => readFileSync(join(this.target, name));
  remove = (name) => rmSync(join(this.target, name));

  write(name, bytes) {
    mkdirSync(dirname(join(this.target, name)), { recursive: true });
    writeFileSync(join(this.target, name), bytes);
  }

  /** Leaves an empty mount point. */
  goAway() {
    renameSync(this.target, `${this.target}.away`);
    mkdirSync(this.target);
  }

  /** Fails if anything was written below the mount point. */
  comeBack() {
    rmdirSync(this.target);
    renameSync(`${this.target}.away`, this.target);
  }
}

class Bucket extends TestPlace {
  constructor(s3, name) {
    super();
    Object.assign(this, { s3, Bucket: name, target: `s3://${name}/below/here` });
  }

  #send(Command, name, rest) {
    return this.s3.client.send(new Command({ Bucket: this.Bucket, Key: name && `below/here/${name}`, ...rest }));
  }

  async names() {
    return ((await this.#send(ListObjectsV2Command)).Contents ?? []).map(({ Key }) => Key.replace('below/here/', ''));
  }

  read = async (name) => Buffer.from(await (await this.#send(GetObjectCommand, name)).Body.transformToByteArray());
  write = (name, Body) => this.#send(PutObjectCommand, name, { Body });
  remove = (name) => this.#send(DeleteObjectCommand, name);

  goAway() {
    this.s3.intercept = (incoming) => incoming.destroy();
  }

  comeBack() {
    this.s3.intercept = undefined;
  }
}

export function s3Error(response, status, code) {
  return response.writeHead(status).end(`<Error><Code>${code}</Code><Message>as the test says</Message></Error>`);
}

/**
 * A real server for the tests of one `describe` or file. The product reaches it through a proxy, where
 * `intercept(request, response)` may deal with a request itself, by returning something.
 */
export function useS3(start) {
  const s3 = { bucket: async () => new Bucket(s3, await s3.server.makeBucket()) };
  const proxy = createServer((incoming, response) => {
    if (s3.intercept?.(incoming, response)) return;
    const { method, headers, url } = incoming;
    const outgoing = request(s3.server.url + url, { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(outgoing).on('error', () => response.destroy());
  });
  proxy.keepAliveTimeout = 0;
  beforeAll(async () => {
    s3.server = await start();
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, AWS_REGION } = s3.server.env;
    const credentials = { accessKeyId, secretAccessKey };
    s3.client = new S3Client({ endpoint: s3.server.url, region: AWS_REGION, credentials, forcePathStyle: true });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
  });
  beforeEach(() => {
    s3.intercept = undefined;
    Object.assign(process.env, s3.server.env, { AWS_ENDPOINT_URL: `http://127.0.0.1:${proxy.address().port}` });
  });
  afterAll(async () => {
    proxy.close().closeAllConnections();
    s3.client?.destroy();
    await s3.server?.remove();
  });
  return s3;
}

/** Those that are not about its peers, its ticks or its tasks. */
export async function problemsOf(node) {
  const others = ['peer', 'ticks', 'copies', 'behind', 'task'];
  const { findings } = await node.json('/status?scope=node');
  return findings.filter(({ kind, level }) => level === 'problem' && !others.includes(kind));
}

/** Runs one whole lap of the collector now. */
export async function collect(node) {
  await node.db.collection('leases').deleteOne({ _id: 'mesh/collect' });
  await node.taskTick();
}
