import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { hasCode, messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { formatSize } from '../shared/base/values.ts';
import type { FileInfo } from '../shared/protocol/listings.ts';
import type { Content } from '../shared/search/search-index.ts';
import { kindOf } from './documents/kinds.ts';
import type { DocumentReader } from './documents/reader.ts';
import { fitForIndex, unescaped } from './plain-text.ts';

/** As much of the typed client as is needed here. */
export interface NodeClient {
  content(id: string, options: { end?: number; size?: number }): Promise<Readable>;
}

export type Fetched =
  | { content: Content }
  | { deleted: true }
  /** No node gives the bytes. If some node may know the file, it is still indexed by its name. */
  | { refusal: string; known: boolean };

/** These say nothing of the file. */
const silences = ['unreachable', 'timeout', 'bad_reply', 'busy', 'store_unavailable', 'unauthorized', 'forbidden'];

/** Fetches the text of files from the nodes. The one that last answered is asked first. */
export class Texts {
  #nodes: NodeClient[];
  readonly #documents: DocumentReader;
  readonly #maxBytes: number;
  /** By file. Its loss only makes the wait longer. */
  readonly #refusedSince = new Map<string, number>();

  constructor(nodes: NodeClient[], documents: DocumentReader, maxBytes: number) {
    this.#nodes = nodes;
    this.#documents = documents;
    this.#maxBytes = maxBytes;
  }

  /** It throws if a later try may do better. */
  async fetch(file: FileInfo): Promise<Fetched> {
    const [size, maxBytes] = [file.size ?? 0, this.#maxBytes];
    const start = await this.#fetchStart(file, maxBytes);
    if (!Buffer.isBuffer(start)) return start;
    const kind = kindOf(file.filename, start);
    if (!kind) {
      if (start.includes(0)) return { content: {} };
      return { content: { text: fitForIndex(unescaped(file.filename, start.toString())), textCut: size > maxBytes } };
    }
    if (size > limits.documentBytes)
      return { content: { textMissing: `it is larger than ${formatSize(limits.documentBytes)}` } };
    const bytes = size > maxBytes ? await this.#fetchStart(file, size) : start;
    if (!Buffer.isBuffer(bytes)) return bytes;
    const { text, textCut, textMissing } = await this.#documents.read({ kind, bytes, maxChars: maxBytes });
    if (text === undefined) return { content: { textMissing } };
    const encoded = Buffer.from(fitForIndex(text));
    return { content: { text: encoded.toString('utf8', 0, maxBytes), textCut: textCut || encoded.length > maxBytes } };
  }

  async #fetchStart({ id, size }: FileInfo, length: number): Promise<Buffer | Fetched> {
    const range = size && size > length ? { end: length - 1 } : { size: size ?? undefined };
    const errors: unknown[] = [];
    for (const node of this.#nodes) {
      try {
        const bytes = await buffer(await node.content(id, range));
        this.#nodes = [node, ...this.#nodes.filter((other) => other !== node)];
        this.#refusedSince.delete(id);
        return bytes;
      } catch (error) {
        if (hasCode(error, 'deleted')) return { deleted: true };
        errors.push(error);
      }
    }
    const refusal = errors.find((error) => !hasCode(error, ...silences));
    if (!refusal) throw errors[0];
    // The one node that has the file may be restarting. A 404 names the peers that did not answer.
    const known = !errors.every((error) => hasCode(error, 'not_found') && !messageOf(error).includes('did not'));
    if (this.#refusedSince.size > limits.replayBacklog) this.#refusedSince.clear();
    const since = this.#refusedSince.get(id) ?? performance.now();
    this.#refusedSince.set(id, since);
    if (known && performance.now() - since < limits.holderWaitMs) throw refusal;
    return { refusal: messageOf(refusal), known };
  }
}
