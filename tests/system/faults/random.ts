import { createCipheriv, createHash } from 'node:crypto';

/** A stream of choices that depends on its seed alone. */
export class Random {
  constructor(seed) {
    this.stream = createCipheriv('aes-256-ctr', createHash('sha256').update(String(seed)).digest(), Buffer.alloc(16));
  }

  bytes(length) {
    return this.stream.update(Buffer.alloc(length));
  }

  /** From `min` up to and including `max`. */
  int(min, max) {
    return min + (this.bytes(4).readUInt32BE() % (max - min + 1));
  }

  chance(percent) {
    return this.int(1, 100) <= percent;
  }

  pick(items) {
    return items[this.int(0, Math.max(items.length - 1, 0))];
  }

  shuffle(items) {
    return items
      .map((item) => [this.int(0, 2 ** 30), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  }

  /** A stream of its own, so that how much one task draws does not shift the choices of another. */
  fork() {
    return new Random(this.bytes(8).toString('hex'));
  }
}
