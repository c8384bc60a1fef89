import { createHash, randomBytes } from 'node:crypto';
import { pack } from '../../shared/protocol/fragment.ts';
import { sha256 } from './files.ts';

export function md5(text) {
  return createHash('md5').update(text).digest('hex').toUpperCase();
}

/** The body and the checksum with which a JSON fragment, or any text, travels as a hex envelope. */
export function envelope(json) {
  const body = Buffer.from(json).toString('hex').toUpperCase();
  return { body, checksum: md5(body) };
}

let count = 0;

/** A file as a producer sends it. Its id, manifest and JSON are worked out here, apart from the product's code. */
export class Sample {
  /** Takes the fragments' bytes as `pieces`, or their `sizes` for random ones. */
  constructor({ sizes = [100], pieces = sizes.map((size) => randomBytes(size)), ...head } = {}) {
    const { producer = 'p1', filename = `file-${++count}`, timestamp = 1_630_059_051_550, bare = false } = head;
    this.head = { producer, filename, timestamp, total: pieces.length, bare };
    this.id = sha256(JSON.stringify([producer, filename, timestamp])).slice(0, 32);
    this.pieces = pieces;
    this.bytes = Buffer.concat(pieces);
    this.sha256 = sha256(this.bytes);
    const digest = sha256(pieces.map(sha256).join(''));
    this.manifest = bare ? undefined : { size: this.bytes.length, sha256: this.sha256, mtime: 1e12, digest };
  }

  static many(length, options) {
    return Array.from({ length }, () => new Sample(options));
  }

  /** The same key, with other bytes in these fragments. */
  rival(...indexes) {
    const pieces = this.pieces.map((piece, i) => (indexes.includes(i + 1) ? randomBytes(piece.length) : piece));
    return new Sample({ ...this.head, pieces });
  }

  /** These fragments, for a batch. */
  part(...indexes) {
    const fragments = indexes.map((index) => pack(this.id, index, this.pieces[index - 1]));
    return { id: this.id, head: this.head, fragments };
  }

  /** These fragments and the manifest, which asks for a receipt. */
  closing(...indexes) {
    return { ...this.part(...indexes), manifest: this.manifest };
  }

  whole() {
    return this.closing(...this.pieces.map((_, i) => i + 1));
  }

  json(index, changes = {}) {
    const { producer, filename, timestamp, total } = this.head;
    const { text = this.pieces[index - 1].toString('hex').toUpperCase(), checksum = md5(text), ...rest } = changes;
    return JSON.stringify({
      payload: { metadata: { instance: producer, checksum }, text },
      timestamp: new Date(timestamp).toISOString(),
      filename,
      total: String(total),
      index: String(index),
      ...rest,
    });
  }
}

/** The report of a watcher whose folder is empty. */
export const cleanReport = {
  waiting: 0,
  sending: 0,
  held: 0,
  kept: 0,
  stuck: 0,
  skipped: 0,
  scanAgeMs: 0,
  error: null,
  problems: [],
};
