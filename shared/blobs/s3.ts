import { hostname } from 'node:os';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
  type S3ClientConfig,
} from '@aws-sdk/client-s3';
import { allFinished } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { asBuffer } from '../protocol/msgpack.ts';
import type { BlobRange, BlobStore, NewBlob, Place } from './blob-store.ts';
import type { BucketAddress } from './target.ts';

/** Only these answers mean that the bytes are not there. Any other failure says nothing about them. */
export function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  const names = ['NoSuchKey', 'NotFound', 'InvalidRange'];
  return work.catch((error) => (names.includes(error.name) ? undefined : Promise.reject(error)));
}

/** Each blob is an object. A blob is never larger than a request, so none needs a multipart upload. */
class S3Blobs implements BlobStore {
  readonly #client: S3Client;
  readonly #bucket: string;
  readonly #prefix: string;

  constructor(client: S3Client, bucket: string, prefix: string) {
    this.#client = client;
    this.#bucket = bucket;
    this.#prefix = prefix;
  }

  #object(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.#bucket, Key: this.#prefix + key };
  }

  async write(blobs: NewBlob[]): Promise<void> {
    await allFinished(
      blobs.map(({ key, pieces }) =>
        this.#client.send(new PutObjectCommand({ ...this.#object(key), Body: Buffer.concat(pieces) })),
      ),
    );
  }

  read(ranges: BlobRange[]): Promise<Buffer[]> {
    return allFinished(
      ranges.map(async ({ key, offset, length }) => {
        const command = new GetObjectCommand({ ...this.#object(key), Range: `bytes=${offset}-${offset + length - 1}` });
        const reply = await unlessMissing(this.#client.send(command));
        if (!reply?.Body) return Buffer.alloc(0);
        const bytes = await reply.Body.transformToByteArray();
        // Other bytes than those asked for would pass for damage.
        if (offset > 0 && !reply.ContentRange?.startsWith(`bytes ${offset}-`)) throw new Error('it ignores ranges');
        return asBuffer(bytes).subarray(0, length);
      }),
    );
  }

  has(ranges: BlobRange[]): Promise<boolean[]> {
    return allFinished(
      ranges.map(async ({ key, offset, length }) => {
        const head = await unlessMissing(this.#client.send(new HeadObjectCommand(this.#object(key))));
        return (head?.ContentLength ?? -1) >= offset + length;
      }),
    );
  }

  async list(after: string, limit: number): Promise<string[]> {
    const keys: string[] = [];
    const query = { Bucket: this.#bucket, Prefix: this.#prefix, StartAfter: this.#prefix + after };
    // A server may answer with fewer keys than it was asked for.
    let ContinuationToken: string | undefined;
    do {
      const command = new ListObjectsV2Command({ ...query, MaxKeys: limit - keys.length, ContinuationToken });
      const { Contents = [], NextContinuationToken } = await this.#client.send(command);
      keys.push(...Contents.map(({ Key = '' }) => Key.slice(this.#prefix.length)));
      ContinuationToken = NextContinuationToken;
    } while (ContinuationToken && keys.length < limit);
    return keys;
  }

  async remove(keys: string[]): Promise<void> {
    await allFinished(keys.map((key) => unlessMissing(this.#client.send(new DeleteObjectCommand(this.#object(key))))));
  }
}

const config: S3ClientConfig = {
  // The one form that AWS and every other server take, and that needs no name for each bucket in the DNS.
  forcePathStyle: true,
  followRegionRedirects: true,
  // The signature has the body's SHA-256 already, and many servers refuse the newer checksums.
  requestChecksumCalculation: 'WHEN_REQUIRED',
  responseChecksumValidation: 'WHEN_REQUIRED',
  expectContinueHeader: false,
  maxAttempts: 4,
  requestHandler: { connectionTimeout: limits.stampMs, socketTimeout: limits.blobMs },
};

/** The endpoint, the region and the credentials are those of the AWS_* variables, or of a profile. */
export async function openS3Client(profile: string | undefined): Promise<S3Client> {
  const client = new S3Client({ ...config, profile });
  // Most servers other than AWS have no regions, and their users set none.
  return client.config.region().then(
    () => client,
    () => new S3Client({ ...config, profile, region: 'us-east-1' }),
  );
}

export async function openBucket({ bucket, prefix, profile }: BucketAddress): Promise<Place> {
  const client = await openS3Client(profile);
  let server: string | undefined;
  client.middlewareStack.add(
    (next) => (call) => {
      const { hostname: host, port = '' } = call.request as { hostname: string; port?: number };
      server = `${/^(localhost|127\..*|\[::1\])$/.test(host) ? hostname() : host}:${port}`;
      return next(call);
    },
    { step: 'build' },
  );
  return {
    trustMs: limits.bucketTrustMs,
    get bucket() {
      return server ? `${server}/${bucket}` : null;
    },
    create: async () => undefined,
    blobsOf: (storeId) => new S3Blobs(client, bucket, `${prefix}${storeId}/`),
    async subfolders() {
      const command = new ListObjectsV2Command({ Bucket: bucket, Prefix: prefix, Delimiter: '/' });
      const { CommonPrefixes = [] } = await client.send(command);
      return CommonPrefixes.map(({ Prefix = '' }) => Prefix.slice(prefix.length, -1));
    },
    freeBytes: async () => null,
    close: () => client.destroy(),
  };
}
