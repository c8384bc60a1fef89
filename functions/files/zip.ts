import { once } from 'node:events';
import type { Readable, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import ZipStream from 'zip-stream';

export interface ZipEntry {
  /** With a final `/` for a folder. */
  name: string;
  time: number;
  source?: Buffer | Readable;
}

/** A ZIP file knows no other years. */
const [earliest, latest] = [new Date(1980, 0, 2).getTime(), new Date(2043, 0).getTime()];

/** Writes the entries, uncompressed, at the pace of the sink. A failure destroys the sink, so no part passes for the whole. */
export async function writeZip(entries: AsyncIterable<ZipEntry>, sink: Writable): Promise<void> {
  const zip = new ZipStream({ store: true, forceLocalTime: true });
  const closed = new AbortController();
  const sent = pipeline(zip, sink).finally(() => closed.abort());
  // It is awaited at the end.
  sent.catch(() => undefined);
  const add = ({ name, time, source }: ZipEntry): Promise<void> =>
    new Promise((resolve, reject) => {
      const { signal } = closed;
      signal.throwIfAborted();
      const stop = (): void => reject(signal.reason);
      signal.addEventListener('abort', stop);
      // Without a mode, unzip takes the archive for one of MS-DOS, and garbles names that are not ASCII.
      const mode = source ? 0o644 : 0o755;
      zip.entry(source, { name, mode, date: new Date(Math.min(Math.max(time, earliest), latest)) }, (error) => {
        signal.removeEventListener('abort', stop);
        if (error) reject(error);
        else resolve();
      });
    });
  try {
    for await (const entry of entries) {
      await add(entry);
      if (sink.writableNeedDrain) await once(sink, 'drain', { signal: closed.signal });
    }
    zip.finalize();
    await sent;
  } catch (error) {
    // A reader that has gone is no failure of ours.
    if (closed.signal.aborted) return;
    zip.destroy();
    throw error;
  }
}
