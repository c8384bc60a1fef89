import { createHash } from 'node:crypto';
import type { DropmeshClient, FileInfo } from '../../client/index.ts';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { Draft } from '../../shared/disk/durable.ts';
import { chunksAt } from '../../shared/disk/safe-paths.ts';
import type { Meter } from './progress.ts';
import { retrying } from './retry.ts';

export interface Remote {
  client: DropmeshClient;
  retries: number;
}

/** One file's bytes, from the first to the last, over as many connections as it takes. */
export class Download {
  position = 0;
  readonly #file: FileInfo;
  readonly #meter: Meter;
  readonly #hash = createHash('sha256');

  constructor(file: FileInfo, meter: Meter) {
    this.#file = file;
    this.#meter = meter;
  }

  /** Takes the bytes that are here already. */
  async skip(chunks: AsyncIterable<Buffer>): Promise<void> {
    for await (const chunk of chunks) this.#advance(chunk, 0);
  }

  /** Fetches the rest, and throws unless the whole is the file. */
  async run({ client, retries }: Remote, write: (chunk: Buffer, position: number) => Promise<void>): Promise<void> {
    const { id, size, sha256 } = this.#file;
    const attempt = async (): Promise<void> => {
      if (size && this.position >= size) return;
      for await (const chunk of await client.content(id, { start: this.position, size: size ?? undefined })) {
        await write(chunk, this.position);
        this.#advance(chunk, chunk.length);
      }
    };
    await retrying(retries, attempt, () => this.position);
    if (this.position !== (size ?? this.position) || (sha256 && !this.matches())) {
      throw new DropmeshError('bad_checksum', 'the bytes that arrived do not match its SHA-256');
    }
  }

  matches(): boolean {
    return this.#hash.copy().digest('hex') === this.#file.sha256;
  }

  #advance(chunk: Buffer, moved: number): void {
    this.#hash.update(chunk);
    this.position += chunk.length;
    this.#meter(this.position, moved);
  }
}

/** Brings the draft for `path` to the whole, verified file, on disk and with its mtime. */
export async function fillDraft(remote: Remote, file: FileInfo, path: string, meter: Meter): Promise<Draft> {
  // Without a hash, old bytes cannot be checked.
  const draft = await Draft.open(file.id, path, file.sha256 === null ? 0 : Infinity);
  const download = new Download(file, meter);
  try {
    if (draft.size > 0) await download.skip(chunksAt(draft.path));
    await download.run(remote, (chunk, position) => draft.write(chunk, position));
    await draft.sync(file.mtime ? Date.parse(file.mtime) : undefined);
    return draft;
  } catch (error) {
    const wrong = hasCode(error, 'bad_checksum');
    if (wrong || download.position === 0 || hasCode(error, 'deleted')) await draft.remove();
    if (!wrong || draft.size === 0) throw error;
  } finally {
    await draft.close();
  }
  // The fault may have been in the old bytes.
  return fillDraft(remote, file, path, meter);
}
