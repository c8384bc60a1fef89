import type { Writable } from 'node:stream';
import PQueue from 'p-queue';
import { limits } from '../base/limits.ts';
import type { Reader } from './reader.ts';

/** Resolves once the sink takes more or has closed, or else after `ms`. */
function drained(sink: Writable, ms?: number): Promise<void> {
  if (!sink.writableNeedDrain) return Promise.resolve();
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      sink.off('drain', end).off('close', end);
      resolve();
    };
    const timer = ms === undefined ? undefined : setTimeout(end, ms);
    sink.on('drain', end).on('close', end);
  });
}

interface Download {
  reader: Reader;
  position: number;
  end: number;
  /** Opened with the first bytes, so that a failure before them still gets a status. */
  open(): Writable;
  sink?: Writable;
}

/**
 * Lets any number of slow readers share a bounded memory. Only a download whose turn it is holds fragments. One that
 * waits for its reader gives its turn to the next, and later reads again what it had not sent.
 */
export class Downloads {
  readonly #turns = new PQueue({ concurrency: limits.readTurns });
  #count = 0;

  /** Writes the bytes from `start` up to `end`, and ends the sink. It stops quietly if the sink closes first. */
  async send(reader: Reader, start: number, end: number, open: () => Writable): Promise<void> {
    const download: Download = { reader, position: start, end, open };
    const small = end - start <= limits.readPieceBytes;
    this.#count += small ? 0 : 1;
    try {
      while (download.position < end && !download.sink?.destroyed) {
        await (small ? this.#turn(download) : this.#turns.add(() => this.#turn(download)));
        if (download.sink && download.position < end) await drained(download.sink);
      }
      (download.sink ?? open()).end();
    } finally {
      this.#count -= small ? 0 : 1;
    }
  }

  async #turn(download: Download): Promise<void> {
    const isRoomy = (): boolean => this.#count <= limits.roomyReads;
    const roomy = isRoomy();
    const shareEnd = download.position + limits.readRunBytes / 2;
    for await (const bytes of download.reader.bytes(download.position, download.end, roomy ? limits.runsAhead : 0)) {
      download.sink ??= download.open();
      const { sink } = download;
      for (let at = 0; at < bytes.length; ) {
        // A copy, since a view that waits in the socket would keep the whole run alive.
        const piece = isRoomy() ? bytes.subarray(at) : Buffer.from(bytes.subarray(at, at + limits.readPieceBytes));
        at += piece.length;
        download.position += piece.length;
        sink.write(piece);
        if (!(await this.#keepsUp(sink))) return;
      }
      if (roomy !== isRoomy() || (download.position > shareEnd && this.#turns.size > 0)) return;
    }
  }

  /** False if the reader has gone, or is slow while another download waits. */
  async #keepsUp(sink: Writable): Promise<boolean> {
    do await drained(sink, limits.readStallMs);
    while (sink.writableNeedDrain && this.#turns.size === 0);
    return !sink.writableNeedDrain && !sink.destroyed;
  }
}
