import type { Stats } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import * as v from 'valibot';
import type { DropmeshClient } from '../../client/index.ts';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { GroupCommit } from '../../shared/base/group-commit.ts';
import { limits } from '../../shared/base/limits.ts';
import { Client } from '../../shared/http/client/client.ts';
import { Cutter, countFragments } from '../../shared/protocol/cutter.ts';
import { Digest, type FileHead, Filename, fileId, type Manifest, sha256 } from '../../shared/protocol/file.ts';
import { type Fragment, type Part, pack } from '../../shared/protocol/fragment.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import { indexesIn } from '../../shared/protocol/ranges.ts';
import type { Outcome } from '../../shared/protocol/reply.ts';
import { type Candidate, type LocalFile, uploadsService } from '../../shared/protocol/uploads-service.ts';
import type { Meter } from './progress.ts';
import { retrying } from './retry.ts';
import { changedMeanwhile, checkSteady, readSteady } from './sources.ts';

export interface UploadOptions {
  url: string;
  token?: string;
  timeout: number;
  retries: number;
  producer: string;
  copies?: number;
  /** Without one, a file is the version of now, unless the mesh has it or a part of it already. */
  timestamp?: number;
}

interface Source {
  handle: FileHandle;
  before: Stats;
  filename: string;
  meter: Meter;
}

export interface Uploaded {
  file: FileInfo;
  /** How much of it had to be sent. */
  sent: 'all' | 'rest' | 'none';
}

async function readFragment({ handle, before }: Source, index: number, fragmentBytes: number): Promise<Buffer> {
  const start = (index - 1) * fragmentBytes;
  const bytes = Buffer.allocUnsafe(Math.min(fragmentBytes, before.size - start));
  for (let filled = 0; filled < bytes.length; ) {
    const { bytesRead } = await handle.read(bytes, filled, bytes.length - filled, start + filled);
    if (bytesRead === 0) throw changedMeanwhile();
    filled += bytesRead;
  }
  return bytes;
}

/** Stores local files. What the mesh has of one already is not sent again, if its hash shows it to be the same. */
export class Uploader {
  /** The version of the files that are new. */
  readonly timestamp: number;
  /** A node of the first release cannot say what it has. */
  canResume = true;
  #inBatches = false;
  readonly #client: DropmeshClient;
  readonly #options: UploadOptions;
  readonly #batches: Client;
  readonly #searches = new GroupCommit<LocalFile, (Candidate | null)[]>();
  readonly #manifests = new GroupCommit<Part, Outcome[]>();

  constructor(client: DropmeshClient, options: UploadOptions) {
    this.timestamp = options.timestamp ?? Date.now();
    this.#client = client;
    this.#options = options;
    this.#batches = new Client(options.token);
  }

  async store(handle: FileHandle, filename: string, meter: Meter): Promise<Uploaded> {
    const { producer, copies, retries } = this.#options;
    const before = await handle.stat();
    const { size, mtime } = before;
    let [present, isTooLarge] = [0, false];
    const attempt = async (): Promise<Uploaded> => {
      const candidate = await this.#find({ filename, size, mtime: mtime.getTime() });
      present = candidate?.present ?? 0;
      const known = candidate && (await this.#goOn({ handle, before, filename, meter }, candidate));
      if (known) return known;
      try {
        if (this.#inBatches && size > limits.segmentBytes)
          return { file: await this.#sendAnew({ handle, before, filename, meter }), sent: 'all' };
      } catch (error) {
        // A node's --max-fragment binds batches alone.
        if (isTooLarge || !hasCode(error, 'too_large')) throw error;
        this.#inBatches = false;
      }
      const options = { producer, filename, timestamp: this.timestamp, copies, size, mtime };
      try {
        return { file: await this.#client.put(readSteady(handle, before, meter), options), sent: 'all' };
      } catch (error) {
        // A proxy may take no body this large, and may hang up before it has said so. Batches can be split.
        if (!hasCode(error, 'too_large', 'unreachable') || size <= limits.segmentBytes || !this.canResume) throw error;
        this.#inBatches = true;
        if (hasCode(error, 'unreachable')) throw error;
        isTooLarge = true;
        return attempt();
      }
    };
    return retrying(retries, attempt, () => present);
  }

  /** It is cut as the node would cut it, so that either way can finish what the other has begun. */
  async #sendAnew(source: Source): Promise<FileInfo> {
    const nothing = { timestamp: this.timestamp, fragmentBytes: limits.wholeFileFragmentBytes, present: 0 };
    const uploaded = await this.#goOn(source, { ...nothing, proof: sha256(new Digest().digest()) });
    if (!uploaded) throw new DropmeshError('conflict', 'this version of the name has other bytes, or was deleted');
    return uploaded.file;
  }

  /** Without a timestamp, it finds the newest version. */
  async #find(file: LocalFile, timestamp = this.#options.timestamp): Promise<Candidate | null | undefined> {
    const { producer } = this.#options;
    // One name that no node takes would fail the question for all.
    if (!this.canResume || !v.is(Filename, file.filename)) return undefined;
    try {
      const ask = (files: LocalFile[]): Promise<(Candidate | null)[]> =>
        this.#client.service(uploadsService).find({ producer, timestamp, files });
      const { result, position } = await this.#searches.join(String(timestamp), file, ask);
      return result[position];
    } catch (error) {
      if (!hasCode(error, 'unknown_method', 'not_found')) throw error;
      this.canResume = false;
    }
  }

  async #post(parts: Part[]): Promise<Outcome[]> {
    const { url, timeout: timeoutMs, copies = 'majority' } = this.#options;
    return (await this.#batches.postBatch(url, '/ingest', parts, { query: { copies }, timeoutMs })).files;
  }

  /** Sends these fragments, a batch at a time, and reads the next batch meanwhile. */
  async #send(head: FileHead, fragments: AsyncIterable<Fragment>): Promise<void> {
    let batch: Fragment[] = [];
    let sending = Promise.resolve();
    const flush = async (): Promise<void> => {
      await sending;
      const part = { id: fileId(head), head, fragments: batch };
      batch = [];
      sending = this.#post([part]).then(([outcome]) => {
        if (outcome?.error) throw new DropmeshError(outcome.error.code, outcome.error.message);
      });
      // Whoever waits for it next throws the failure.
      sending.catch(() => undefined);
    };
    for await (const fragment of fragments) {
      batch.push(fragment);
      if (batch.length * fragment.size >= limits.batchBytes || batch.length === limits.page) await flush();
    }
    if (batch.length > 0) await flush();
    await sending;
  }

  /** Resolves with a receipt alone. */
  async #confirm(source: Source, head: FileHead, manifest: Manifest, fragmentBytes: number): Promise<void> {
    const id = fileId(head);
    for (let lacked = '', pushed = 0; ; ) {
      const { result, position } = await this.#manifests.join('', { id, head, fragments: [], manifest }, (all) =>
        this.#post(all),
      );
      const outcome = result[position] as Outcome;
      if (outcome.receipt?.sha256 === manifest.sha256) return;
      const { missing = [], error = { code: 'bad_reply', message: 'the node gave no receipt' } } = outcome;
      pushed += outcome.pushed ?? 0;
      if (missing.length > 0 && missing.join() !== lacked) {
        lacked = missing.join();
        const lacking = async function* (): AsyncGenerator<Fragment> {
          for (const index of indexesIn(missing))
            yield pack(id, index, await readFragment(source, index, fragmentBytes));
        };
        await this.#send(head, lacking());
      } else if (!outcome.pushed || pushed > head.total * limits.copies)
        throw new DropmeshError(error.code, error.message);
    }
  }

  /** Undefined if the candidate turns out to be another file. */
  async #goOn(
    source: Source,
    { timestamp, fragmentBytes, present, proof, file }: Candidate,
  ): Promise<Uploaded | undefined> {
    const { handle, before, filename, meter } = source;
    const total = countFragments(before.size, fragmentBytes);
    const head = { producer: this.#options.producer, filename, timestamp, total, bare: false };
    const [id, cutter, digest] = [fileId(head), new Cutter(total), new Digest()];
    while (cutter.next <= present) {
      digest.update(cutter.add(await readFragment(source, cutter.next, fragmentBytes)));
      meter(cutter.offset, 0);
    }
    if (sha256(digest.digest()) !== proof) return undefined;
    async function* rest(): AsyncGenerator<Fragment> {
      for (let index = cutter.next; index <= total; index++) {
        const plain = await readFragment(source, index, fragmentBytes);
        yield pack(id, index, plain, cutter.add(plain));
        meter(cutter.offset, plain.length);
      }
    }
    try {
      await this.#send(head, rest());
      await checkSteady(handle, before);
      const manifest = cutter.finish(before.mtime.getTime());
      await this.#confirm(source, head, manifest, fragmentBytes);
      const stored =
        file ?? (await this.#find({ filename, size: manifest.size, mtime: manifest.mtime }, timestamp))?.file;
      if (stored?.id !== id) return undefined;
      return { file: { ...stored, sha256: manifest.sha256 }, sent: file ? 'none' : 'rest' };
    } catch (error) {
      if (hasCode(error, 'conflict', 'deleted')) return undefined;
      throw error;
    }
  }
}
