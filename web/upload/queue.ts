import PQueue from 'p-queue';
import { messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { deleteFile, get } from '../api.ts';
import { reload } from '../load.ts';
import { request, rpc } from '../request.ts';
import type { DroppedFile } from './dropped.ts';

export interface Transfer {
  source: DroppedFile;
  producer: string;
  filename: string;
  /** Kept through a retry, which then finishes the same file and makes no second version. */
  timestamp: number;
  size: number;
  sentBytes: number;
  /** Some node may have a part of it, or all. */
  begun?: boolean;
  error?: string;
}

/** Breaking the connection is not enough: the node may have the last byte already. */
async function takeBack({ producer, filename, timestamp, size }: Transfer): Promise<void> {
  const total = Math.max(Math.ceil(size / limits.wholeFileFragmentBytes), 1);
  const head = { producer, filename, timestamp, total, bare: false };
  const { withdrawn } = await rpc<{ withdrawn: boolean }>('uploads', 'withdraw', head).catch(() => ({
    withdrawn: false,
  }));
  if (withdrawn) return;
  for (const state of ['receiving', 'complete']) {
    const { files } = await get<'listFiles'>('files', undefined, {
      producer,
      filename,
      state,
      scope: state === 'complete' ? 'mesh' : 'node',
    });
    const file = files.find((one) => Date.parse(one.timestamp) === timestamp);
    if (file) return void (await deleteFile(file, true));
  }
  throw new Error('not every node could be told');
}

/** The uploads of one page. It sends few at a time, since the page's other requests need connections too. */
export class UploadQueue extends EventTarget {
  readonly active = new Set<Transfer>();
  readonly failed = new Set<Transfer>();
  stored = 0;
  cancelled = 0;
  readonly #queue = new PQueue({ concurrency: 2 }).on('idle', reload);
  #stop = new AbortController();
  #lastTimestamp = 0;

  get waiting(): number {
    return this.#queue.size;
  }

  add(sources: DroppedFile[], producer: string, folder: string): void {
    for (const source of sources) {
      // Two files of one name, dropped together, must not get one id.
      this.#lastTimestamp = Math.max(Date.now(), this.#lastTimestamp + 1);
      const filename = folder + source.filename;
      this.#enqueue({ source, producer, filename, timestamp: this.#lastTimestamp, size: 0, sentBytes: 0 });
    }
  }

  retry(): void {
    const failed = [...this.failed];
    this.failed.clear();
    for (const transfer of failed) this.#enqueue({ ...transfer, sentBytes: 0, error: undefined });
  }

  dismiss(): void {
    this.failed.clear();
    this.stored = 0;
    this.cancelled = 0;
    this.#changed();
  }

  /** Ends those that wait or are under way. One that cannot be taken back is listed as failed. */
  cancel(): void {
    this.#stop.abort();
    this.#stop = new AbortController();
  }

  #changed(): void {
    this.dispatchEvent(new Event('change'));
  }

  #enqueue(transfer: Transfer): void {
    const { signal } = this.#stop;
    this.#queue.add(async () => {
      this.active.add(transfer);
      await this.#send(transfer, signal).catch((error) => this.failed.add({ ...transfer, error: messageOf(error) }));
      this.active.delete(transfer);
      this.#changed();
    });
    this.#changed();
  }

  async #send(transfer: Transfer, signal: AbortSignal): Promise<void> {
    const { source, producer, filename, timestamp } = transfer;
    const onSent = (bytes: number): void => {
      transfer.sentBytes = bytes;
      this.#changed();
    };
    try {
      const body = await source.open();
      signal.throwIfAborted();
      Object.assign(transfer, { size: body.size, begun: true });
      onSent(0);
      const query = { producer, filename, timestamp, mtime: Math.max(body.lastModified, 0) };
      await request('POST', 'files', { query, body, signal, onSent, timeoutMs: 0 });
      this.stored++;
    } catch (error) {
      if (!signal.aborted) throw error;
      if (transfer.begun) {
        await takeBack(transfer).catch((cause) => {
          throw new Error(`cancelled too late, so it may be stored: ${messageOf(cause)}`);
        });
      }
      this.cancelled++;
    }
  }
}
