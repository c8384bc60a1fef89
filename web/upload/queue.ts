import PQueue from 'p-queue';
import { messageOf } from '../../shared/base/errors.ts';
import { postFile } from '../api.ts';
import type { DroppedFile } from './dropped.ts';

export interface Transfer {
  source: DroppedFile;
  producer: string;
  /** Kept through a retry, which then finishes the same file and makes no second version. */
  timestamp: number;
  size: number;
  sentBytes: number;
  error?: string;
}

/** The uploads of one page. It sends few at a time, since the page's other requests need connections too. */
export class UploadQueue {
  readonly active = new Set<Transfer>();
  readonly failed = new Set<Transfer>();
  stored = 0;
  readonly #queue = new PQueue({ concurrency: 2 });
  readonly #onChange: () => void;
  #stop = new AbortController();
  #lastTimestamp = 0;

  constructor(onChange: () => void, onIdle: () => void) {
    this.#onChange = onChange;
    this.#queue.on('idle', onIdle);
  }

  get waiting(): number {
    return this.#queue.size;
  }

  add(sources: DroppedFile[], producer: string): void {
    for (const source of sources) {
      // Two files of one name, dropped together, must not get one id.
      this.#lastTimestamp = Math.max(Date.now(), this.#lastTimestamp + 1);
      this.#enqueue({ source, producer, timestamp: this.#lastTimestamp, size: 0, sentBytes: 0 });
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
    this.#onChange();
  }

  /** What was not sent is listed as failed, so that nobody takes it for stored. */
  cancel(): void {
    this.#stop.abort(new Error('cancelled'));
    this.#stop = new AbortController();
  }

  #enqueue(transfer: Transfer): void {
    const { signal } = this.#stop;
    this.#queue.add(() => this.#send(transfer, signal));
    this.#onChange();
  }

  async #send(transfer: Transfer, signal: AbortSignal): Promise<void> {
    const { source, producer, timestamp } = transfer;
    const onSent = (bytes: number): void => {
      transfer.sentBytes = bytes;
      this.#onChange();
    };
    this.active.add(transfer);
    try {
      const body = await source.open();
      transfer.size = body.size;
      onSent(0);
      const mtime = Math.max(body.lastModified, 0);
      await postFile({ producer, filename: source.filename, timestamp, mtime }, { body, signal, onSent });
      this.stored++;
    } catch (error) {
      this.failed.add({ ...transfer, error: messageOf(error) });
    }
    this.active.delete(transfer);
    this.#onChange();
  }
}
