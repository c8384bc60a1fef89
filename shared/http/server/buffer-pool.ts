import { limits } from '../../base/limits.ts';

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
