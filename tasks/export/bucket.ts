import { hash } from 'node:crypto';
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  type S3Client,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import { DropmeshError, hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { openS3Client, unlessMissing } from '../../shared/blobs/s3.ts';
import type { BucketAddress } from '../../shared/blobs/target.ts';
import { FileHash, type FileHashState } from '../../shared/files/file-hash.ts';
import { sha256 } from '../../shared/protocol/file.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import type { Store } from '../../shared/store/store.ts';
import type { Chosen } from '../../shared/tasks/choice.ts';
import { checkHash, type Found, mtimeOf, sha256Of, type Target, type Write, type Written } from './target.ts';

/** A multipart upload whose parts have the bytes that are hashed so far. */
interface Progress {
  upload: string;
  etags: string[];
  pass: FileHashState;
}

/** Every server checks this against what it has received, which is not so of the newer checksums. */
function checked(bytes: Buffer): { Body: Buffer; ContentMD5: string } {
  return { Body: bytes, ContentMD5: hash('md5', bytes, 'base64') };
}

/** `mtime` is in seconds, as rclone reads it. */
function metadataOf(file: FileRecord, sha256 = file.manifest?.sha256): Record<string, string> {
  return { 'dropmesh-id': file.id, mtime: String(mtimeOf(file) / 1000), ...(sha256 && { sha256 }) };
}

function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
}

/** Plain objects, each under its file's name. */
export class BucketTarget implements Target {
  readonly #chosen: Chosen<string>;
  readonly #address: BucketAddress;
  readonly #client: S3Client;

  private constructor(chosen: Chosen<string>, address: BucketAddress, client: S3Client) {
    this.#chosen = chosen;
    this.#address = address;
    this.#client = client;
  }

  static async open(chosen: Chosen<string>, address: BucketAddress): Promise<BucketTarget> {
    return new BucketTarget(chosen, address, await openS3Client(address.profile));
  }

  #away(cause: unknown): DropmeshError {
    const { name, entry } = this.#chosen;
    const why = messageOf(cause) || String((cause as { code?: string }).code);
    return new DropmeshError(
      'folder_unavailable',
      `the bucket ${name} (${entry}) is away, or cannot be written: ${why}`,
    );
  }

  #object(path: string): { Bucket: string; Key: string } {
    const Key = this.#address.prefix + path;
    if (Buffer.byteLength(Key) > limits.bucketKeyBytes)
      throw new DropmeshError(
        'bad_request',
        `not saved, as an object's name can have at most ${limits.bucketKeyBytes} bytes`,
      );
    return { Bucket: this.#address.bucket, Key };
  }

  /** Only a refusal of this one request is a file's own fault. */
  async #call<T>(request: Promise<T>): Promise<T> {
    return request.catch((error) => {
      const isOwn =
        [400, 404, 409].includes(statusOf(error) ?? 0) && !/NoSuchBucket|Quota|Token|Timeout/.test(error.name);
      throw isOwn ? error : this.#away(error);
    });
  }

  async check(): Promise<void> {
    const { bucket: Bucket, prefix: Prefix } = this.#address;
    await this.#client.send(new ListObjectsV2Command({ Bucket, Prefix, MaxKeys: 1 })).catch((error) => {
      throw this.#away(error);
    });
  }

  /** No check comes first, since each request may be billed. */
  use<T>(_store: Store, work: () => Promise<T>): Promise<T> {
    return work().catch(async (error) => {
      if (!hasCode(error, 'folder_unavailable') && statusOf(error)) await this.check();
      throw error;
    });
  }

  /** A bucket has no folders. */
  async makeFolder(): Promise<void> {}

  async keep(): Promise<void> {}

  async look(path: string): Promise<Found | undefined> {
    const object = this.#object(path);
    const head = await this.#call(unlessMissing(this.#client.send(new HeadObjectCommand(object))));
    const read = async (): Promise<string> =>
      sha256Of((await this.#call(this.#client.send(new GetObjectCommand(object)))).Body as AsyncIterable<Uint8Array>);
    return (
      head && {
        place: `s3://${object.Bucket}/${object.Key}`,
        size: head.ContentLength ?? 0,
        sha256: async () => head.Metadata?.sha256 ?? read(),
      }
    );
  }

  async writeStep(path: string, write: Write): Promise<Written> {
    const { file, size, reader, signal } = write;
    const object = this.#object(path);
    const earlier = write.earlier as Progress | undefined;
    const hash = await FileHash.from(earlier?.pass, size);
    const etags = earlier && hash.offset > 0 ? earlier.etags : [];
    const pieces: Buffer[] = [];
    const partBytes = Math.max(limits.bucketPartBytes, Math.ceil(size / limits.bucketParts));
    await hash.step(reader, file.total, partBytes, async (bytes) => void pieces.push(bytes));
    const body = checked(Buffer.concat(pieces.splice(0)));
    const isLast = hash.next > file.total;
    signal.throwIfAborted();
    if (isLast && !earlier) {
      const Metadata = metadataOf(file, checkHash(hash, write));
      await this.#call(this.#client.send(new PutObjectCommand({ ...object, ...body, Metadata })));
      return 'written';
    }
    const begin = new CreateMultipartUploadCommand({ ...object, Metadata: metadataOf(file) });
    const upload = earlier?.upload ?? ((await this.#call(this.#client.send(begin))).UploadId as string);
    try {
      const part = new UploadPartCommand({ ...object, ...body, UploadId: upload, PartNumber: etags.length + 1 });
      const progress = { upload, etags: [...etags, (await this.#call(this.#client.send(part))).ETag as string] };
      if (!isLast) return { resume: { ...progress, pass: hash.save() } satisfies Progress };
      checkHash(hash, write);
      // The upload took a while.
      const found = await this.look(path);
      if (found && (await write.isThere(found)))
        return await this.abandon(path, file, progress).then(() => 'unchanged');
      signal.throwIfAborted();
      const Parts = progress.etags.map((ETag, i) => ({ ETag, PartNumber: i + 1 }));
      await this.#call(
        this.#client.send(
          new CompleteMultipartUploadCommand({ ...object, UploadId: upload, MultipartUpload: { Parts } }),
        ),
      );
      return 'written';
    } catch (error) {
      // It has expired, or was finished by a step whose checkpoint was lost.
      if (earlier && (error as Error).name === 'NoSuchUpload') return { resume: null };
      if (!earlier || !(signal.aborted || hasCode(error, 'folder_unavailable')))
        await this.abandon(path, file, { upload }).catch(() => undefined);
      throw error;
    }
  }

  async abandon(path: string, _file: FileRecord, earlier: unknown): Promise<void> {
    const abort = new AbortMultipartUploadCommand({ ...this.#object(path), UploadId: (earlier as Progress).upload });
    await this.#call(this.#client.send(abort)).catch((error) => statusOf(error) || Promise.reject(error));
  }

  async writeBytes(path: string, bytes: Buffer): Promise<void> {
    const object = { ...this.#object(path), ...checked(bytes), Metadata: { sha256: sha256(bytes) } };
    await this.#call(this.#client.send(new PutObjectCommand(object)));
  }

  async remove(path: string): Promise<void> {
    await this.#call(unlessMissing(this.#client.send(new DeleteObjectCommand(this.#object(path)))));
  }
}
