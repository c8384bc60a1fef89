import { Readable } from 'node:stream';
import { DropmeshError } from '../../base/errors.ts';
import { KiB, limits } from '../../base/limits.ts';
import { tooLarge } from '../../protocol/batch.ts';
import { parseJson } from '../../protocol/json.ts';
import type { RequestContext } from './app.ts';

/** A few large buffers that are used again and again: fresh ones cost page faults, and then a full collection. */
export class BufferPool {
  readonly #free: Buffer[] = [];
  #made = 0;

  /** Undefined if so many bytes are not worth a buffer or do not fit one, or if all are out. */
  lend(bytes: number): Buffer | undefined {
    if (!(bytes > limits.unmeteredBodyBytes && bytes <= limits.pooledBufferBytes)) return undefined;
    if (this.#free.length > 0 || this.#made === limits.pooledBuffers) return this.#free.pop();
    this.#made++;
    return Buffer.allocUnsafeSlow(limits.pooledBufferBytes);
  }

  takeBack(buffer: Buffer): void {
    this.#free.push(buffer);
  }
}

/** The bytes of request bodies that one process holds at once. */
export class Budget {
  readonly buffers = new BufferPool();
  #used = 0;

  get isInUse(): boolean {
    return this.#used > 0;
  }

  take(bytes: number, peer: boolean): boolean {
    if (this.#used + bytes > limits.inFlightBytes - (peer ? 0 : limits.peerReserveBytes)) return false;
    this.#used += bytes;
    return true;
  }

  give(bytes: number): void {
    this.#used -= bytes;
  }
}

export interface BodyRules {
  maxBytes: number;
  /** A peer may use the room that is kept from producers. */
  peer: boolean;
  /** Nothing refers to the body once `use` has ended, so its memory may serve the next one. */
  recycle?: boolean;
}

/** For the headers that every request is asked for: Node has them parsed already, and Hono would search each time. */
export function headerOf(
  c: RequestContext,
  name: 'cookie' | 'host' | 'origin' | 'authorization' | 'content-length',
): string | undefined {
  return c.env?.incoming ? c.env.incoming.headers[name] : c.req.header(name);
}

const replacements = new WeakMap<RequestContext, { source: Readable; length: number }>();

/** From now on, `withBody` reads this for the request. */
export function replaceBody(c: RequestContext, source: Readable, length: number): void {
  replacements.set(c, { source, length });
}

export function bodyStreamOf(c: RequestContext): Readable {
  if (c.env?.incoming) return c.env.incoming;
  return c.req.raw.body ? Readable.fromWeb(c.req.raw.body) : Readable.from([]);
}

/** Each Buffer costs heap that the budget does not see, so a body that comes in crumbs is kept in larger pieces. */
export function append(chunks: Buffer[], chunk: Buffer): void {
  const last = chunks.at(-1);
  if (last && last.length + chunk.length <= 2 * KiB) chunks[chunks.length - 1] = Buffer.concat([last, chunk]);
  else chunks.push(chunk);
}

export const cutShort = (): DropmeshError => new DropmeshError('bad_request', 'the body was cut short');
export const stalled = (): DropmeshError => new DropmeshError('too_slow', 'the body stopped arriving');

/** `admit` sees the running length, and throws to refuse. The connection stays open for the refusal. */
function collect(source: Readable, admit: (length: number) => void, buffer?: Buffer): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let length = 0;
    const finish = (error?: unknown): void => {
      clearTimeout(idle);
      source.off('data', onData).off('end', finish).off('close', onCut);
      if (error) reject(error);
      else if (buffer) resolve(buffer.subarray(0, length));
      else resolve(chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks, length));
      chunks.length = 0;
    };
    const onData = (chunk: Buffer): void => {
      try {
        length += chunk.length;
        admit(length);
        if (buffer) buffer.set(chunk, length - chunk.length);
        else append(chunks, chunk);
        idle.refresh();
      } catch (error) {
        finish(error);
      }
    };
    const onCut = (): void => finish(cutShort());
    const idle = setTimeout(() => finish(stalled()), limits.bodyIdleMs);
    source.on('data', onData).on('end', finish).on('close', onCut).on('error', onCut);
  });
}

/** Raises the room that a request holds to `bytes` in all, or throws. */
type Reserve = (bytes: number) => void;

/**
 * The one body reader. Room is taken as bytes arrive, never for a declared length, and kept until `use` ends.
 * `use` reserves more for a body that is larger once it is decoded.
 */
export async function withBody<T>(
  c: RequestContext,
  budget: Budget,
  { maxBytes, peer, recycle }: BodyRules,
  use: (body: Buffer, reserve: Reserve) => Promise<T>,
): Promise<T> {
  const replacement = replacements.get(c);
  const declared = replacement?.length ?? Number(headerOf(c, 'content-length'));
  if (declared > maxBytes) throw tooLarge('the body', maxBytes);
  let taken = 0;
  const reserve: Reserve = (bytes) => {
    if (bytes <= Math.max(taken, limits.unmeteredBodyBytes)) return;
    if (!budget.take(bytes - taken, peer)) throw new DropmeshError('busy', 'too many bytes are in flight; try again');
    taken = bytes;
  };
  const admit = (length: number): void => {
    if (length > maxBytes) throw tooLarge('the body', maxBytes);
    reserve(length);
  };
  const buffer = recycle ? budget.buffers.lend(declared) : undefined;
  try {
    const body = await collect(replacement?.source ?? bodyStreamOf(c), admit, buffer);
    if (replacement && body.length < declared) throw cutShort();
    return await use(body, reserve);
  } finally {
    if (buffer) budget.buffers.takeBack(buffer);
    budget.give(taken);
  }
}

/** A small JSON body, whatever its content type says. */
export function readJson(c: RequestContext, budget: Budget): Promise<unknown> {
  return withBody(c, budget, { maxBytes: limits.unmeteredBodyBytes, peer: false }, async (body) => parseJson(body));
}
