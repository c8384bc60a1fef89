import { buffer } from 'node:stream/consumers';
import type { DropmeshClient, FileInfo } from '../client/index.ts';
import { hasCode, messageOf } from '../shared/errors.ts';
import { limits } from '../shared/limits.ts';
import { markEnd, markStart } from '../shared/search/snippets.ts';

export type Fetched =
  | { text: string | undefined }
  | { deleted: true }
  /** No node gives the bytes. If some node knows the file, it is still indexed by its name. */
  | { refusal: string; known: boolean };

const marks = new RegExp(`[${markStart}${markEnd}]`, 'g');

/** Fetches the start of files from the nodes. The one that last answered is asked first. */
export class Texts {
  #nodes: DropmeshClient[];

  constructor(nodes: DropmeshClient[]) {
    this.#nodes = nodes;
  }

  /** It throws if a later try may do better. */
  async fetch({ id, size, storedAt }: FileInfo): Promise<Fetched> {
    const range = size && size > limits.indexedTextBytes ? { end: limits.indexedTextBytes - 1 } : {};
    const [refusals, silences]: [unknown[], unknown[]] = [[], []];
    for (const node of this.#nodes) {
      try {
        const bytes = await buffer(await node.content(id, range));
        this.#nodes = [node, ...this.#nodes.filter((other) => other !== node)];
        return { text: bytes.includes(0) ? undefined : bytes.toString().replace(marks, ' ') };
      } catch (error) {
        if (hasCode(error, 'deleted')) return { deleted: true };
        (hasCode(error, 'not_found', 'incomplete', 'damaged', 'bad_range') ? refusals : silences).push(error);
      }
    }
    const isNew = Math.abs(Date.now() - Date.parse(storedAt ?? '')) < limits.holderWaitMs;
    // A refusal of a new file may only mean that its holder is restarting, or that a reply broke off.
    const mayPass = silences.length > 0 || refusals.some((error) => hasCode(error, 'incomplete'));
    if (refusals.length === 0 || (isNew && mayPass)) throw silences[0] ?? refusals[0];
    return { refusal: messageOf(refusals[0]), known: refusals.some((error) => !hasCode(error, 'not_found')) };
  }
}
