import { limits } from '../../base/limits.ts';

/** A few large buffers that are used again and again: fresh ones cost page faults, and then a full collection. */
export class Slabs {
  readonly #free: Buffer[] = [];
  #made = 0;

  /** Undefined if so many bytes are not worth a slab or do not fit one, or if all are out. */
  lend(bytes: number): Buffer | undefined {
    if (!(bytes > limits.unmeteredBodyBytes && bytes <= limits.slabBytes)) return undefined;
    if (this.#free.length > 0 || this.#made === limits.slabs) return this.#free.pop();
    this.#made++;
    return Buffer.allocUnsafeSlow(limits.slabBytes);
  }

  takeBack(slab: Buffer): void {
    this.#free.push(slab);
  }
}
