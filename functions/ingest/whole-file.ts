import type { Readable } from 'node:stream';
import { sum } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { pause } from '../../shared/base/time.ts';
import { failureOf, partStorer, type StorePart, storeLast } from '../../shared/files/ingest.ts';
import { checkSendable } from '../../shared/http/server/access.ts';
import type { RequestContext, RouteHandler } from '../../shared/http/server/app.ts';
import { type Budget, bodyStreamOf, cutShort, stalled } from '../../shared/http/server/body.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { tooLarge } from '../../shared/protocol/batch.ts';
import { Cutter, countFragments } from '../../shared/protocol/cutter.ts';
import { type FileHead, type FileKey, fileId } from '../../shared/protocol/file.ts';
import { type Fragment, pack } from '../../shared/protocol/fragment.ts';
import { readFile } from '../../shared/store/files.ts';

export type UploadContext = Uses<'stopping'> & { budget: Budget };

const fragmentBytes = limits.wholeFileFragmentBytes;

/** Cuts a file of known size into fragments as it arrives. One batch is stored while the next one fills. */
export class Upload {
  readonly id: string;
  readonly #node: UploadContext;
  readonly #head: FileHead;
  readonly #size: number;
  readonly #store: StorePart;
  readonly #cutter: Cutter;
  #received = 0;
  /** Bytes taken from the budget and not yet given back. */
  #held = 0;
  #plain = Buffer.alloc(0);
  #batch: Fragment[] = [];
  #storing: Promise<void> = Promise.resolve();

  constructor(node: UploadContext, key: FileKey, size: number, store: StorePart) {
    this.id = fileId(key);
    this.#node = node;
    this.#head = { ...key, total: countFragments(size, fragmentBytes), bare: false };
    this.#cutter = new Cutter(this.#head.total);
    this.#size = size;
    this.#store = store;
  }

  async write(chunk: Buffer): Promise<void> {
    if (this.#received + chunk.length > this.#size)
      throw new DropmeshError('bad_request', 'the body is longer than its Content-Length');
    for (let at = 0; at < chunk.length; ) {
      if (this.#batch.length * fragmentBytes >= limits.batchBytes) await this.#sendBatch();
      const filled = this.#received % fragmentBytes;
      const piece = chunk.subarray(at, at + fragmentBytes - filled);
      if (this.#size > limits.unmeteredBodyBytes) await this.#takeRoom(piece.length);
      if (filled === 0) this.#plain = Buffer.allocUnsafe(Math.min(fragmentBytes, this.#size - this.#received));
      this.#plain.set(piece, filled);
      this.#received += piece.length;
      at += piece.length;
      if (filled + piece.length === this.#plain.length) this.#cut();
    }
  }

  /** Resolves only on a receipt. No manifest goes out before this, so a body that was cut can never complete. */
  async finish(mtime: number): Promise<void> {
    if (this.#received < this.#size) throw cutShort();
    if (this.#size === 0) this.#cut();
    // A store keeps the first manifest that it sees, so this one waits until no fragment can be refused any more.
    if (this.#batch.length < this.#head.total) await this.#sendBatch();
    await this.#storing;
    const manifest = this.#cutter.finish(mtime);
    await storeLast(this.#store, { id: this.id, head: this.#head, fragments: this.#batch, manifest });
  }

  /** Waits for the batch that is being stored, so that no work outlives the request. */
  async close(): Promise<void> {
    await Promise.allSettled([this.#storing]);
    this.#giveRoom(this.#held);
  }

  #cut(): void {
    this.#batch.push(pack(this.id, this.#cutter.next, this.#plain, this.#cutter.add(this.#plain)));
  }

  async #sendBatch(): Promise<void> {
    await this.#storing;
    const fragments = this.#batch.splice(0);
    if (fragments.length === 0) return;
    this.#storing = this.#store({ id: this.id, head: this.#head, fragments }).then((outcome) => {
      if (outcome.error) throw failureOf(outcome);
      this.#giveRoom(sum(fragments, ({ size }) => size));
    });
    // The failure is thrown by whoever waits for this batch next.
    this.#storing.catch(() => undefined);
  }

  /** A long upload should outlast a busy moment. It first stores what it has, or uploads would wait for each other. */
  async #takeRoom(bytes: number): Promise<void> {
    const { budget, stopping } = this.#node;
    for (let waitedMs = 0; !budget.take(bytes, false); waitedMs += limits.backoffMinMs) {
      if (waitedMs >= limits.roomWaitMs) throw new DropmeshError('busy', 'too many bytes are in flight; try again');
      await this.#sendBatch();
      await pause(limits.backoffMinMs, stopping);
    }
    this.#held += bytes;
  }

  #giveRoom(bytes: number): void {
    this.#node.budget.give(bytes);
    this.#held -= bytes;
  }
}

function sizeOf(c: RequestContext): number {
  if (/^multipart\/form-data/i.test(c.req.header('content-type') ?? '')) {
    throw new DropmeshError('bad_request', 'send the file itself as the body, not a form: curl -X POST -T FILE');
  }
  const length = c.req.header('content-length') ?? '';
  // Each fragment names how many there are in all.
  if (!/^\d+$/.test(length)) {
    throw new DropmeshError('length_required', 'the body needs a Content-Length: send a file, not a pipe');
  }
  const maxBytes = limits.fileFragments * limits.wholeFileFragmentBytes;
  if (Number(length) > maxBytes) throw tooLarge('a file', maxBytes);
  return Number(length);
}

function nextChunk(chunks: AsyncIterator<Buffer>): Promise<IteratorResult<Buffer>> {
  return new Promise((resolve, reject) => {
    const idle = setTimeout(() => reject(stalled()), limits.bodyIdleMs);
    const next = chunks.next().finally(() => clearTimeout(idle));
    next.then(resolve, () => reject(cutShort()));
  });
}

/** Reads no faster than the upload takes it. The connection stays open for a refusal. */
async function readInto(source: Readable, upload: Upload): Promise<void> {
  const chunks: AsyncIterator<Buffer> = source.iterator({ destroyOnReturn: false });
  try {
    for (let next = await nextChunk(chunks); !next.done; next = await nextChunk(chunks)) await upload.write(next.value);
  } finally {
    // Not awaited: behind a stalled read, it ends only with the connection.
    void chunks.return?.();
  }
}

/** POST /files: the body is one whole file. */
export function wholeFileRoute(node: UploadContext & Uses<'database' | 'peers'>): RouteHandler<'putFile'> {
  let latest = 0;
  // Two uploads of one name in one millisecond are still two files.
  const now = (): number => {
    latest = Math.max(latest + 1, Date.now());
    return latest;
  };
  const storerFor = partStorer(node);

  return async ({ c, caller, query }) => {
    const { producer, filename, timestamp = now(), mtime = timestamp, copies } = query;
    checkSendable(caller, query);
    const size = sizeOf(c);
    const upload = new Upload(node, { producer, filename, timestamp }, size, storerFor(size, { copies }));
    try {
      await readInto(bodyStreamOf(c), upload);
      await upload.finish(mtime);
    } finally {
      await upload.close();
    }
    const file = await readFile(await node.database.open(), upload.id);
    if (!file) throw new DropmeshError('store_unavailable', 'the store changed during the request');
    return file.info();
  };
}
