import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { hasCode, messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import type { FileInfo } from '../shared/protocol/listings.ts';
import { markEnd, markStart } from '../shared/search/snippets.ts';

/** As much of the typed client as is needed here. */
export interface NodeClient {
  content(id: string, options: { end?: number; size?: number }): Promise<Readable>;
}

export type Fetched =
  | { text: string | undefined }
  | { deleted: true }
  /** No node gives the bytes. If some node may know the file, it is still indexed by its name. */
  | { refusal: string; known: boolean };

/** These say nothing of the file. */
const silences = ['unreachable', 'timeout', 'bad_reply', 'busy', 'store_unavailable', 'unauthorized', 'forbidden'];

const highlightCharacters = new RegExp(`[${markStart}${markEnd}]`, 'g');

/** Fetches the start of files from the nodes. The one that last answered is asked first. */
export class Texts {
  #nodes: NodeClient[];
  /** By file. Its loss only makes the wait longer. */
  readonly #refusedSince = new Map<string, number>();

  constructor(nodes: NodeClient[]) {
    this.#nodes = nodes;
  }

  /** It throws if a later try may do better. */
  async fetch({ id, size }: FileInfo): Promise<Fetched> {
    const range =
      size && size > limits.indexedTextBytes ? { end: limits.indexedTextBytes - 1 } : { size: size ?? undefined };
    const errors: unknown[] = [];
    for (const node of this.#nodes) {
      try {
        const bytes = await buffer(await node.content(id, range));
        this.#nodes = [node, ...this.#nodes.filter((other) => other !== node)];
        this.#refusedSince.delete(id);
        return { text: bytes.includes(0) ? undefined : bytes.toString().replace(highlightCharacters, ' ') };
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
