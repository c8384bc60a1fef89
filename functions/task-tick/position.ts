import { hash } from 'node:crypto';
import { limits } from '../../shared/base/limits.ts';
import { fromMsgpack, toMsgpack } from '../../shared/protocol/msgpack.ts';

/** How far an unfinished item has come. */
export interface Attempts {
  tries: number;
  resume?: unknown;
}

interface Page {
  /** From where it was read. */
  cursor: unknown;
  open: number;
  finished: string[];
}

/** An item between its reading and its end. */
export interface OpenItem {
  keyHash: string;
  page: Page;
}

interface Saved {
  cursor?: unknown;
  finished: string[];
  headway: [string, Attempts][];
}

/** A value as the next holder would get it. One that cannot be saved shows at once, and not at the next checkpoint. */
export function asSaved(value: unknown): unknown {
  return fromMsgpack(toMsgpack(value));
}

/**
 * Where a range stands. It is saved as the cursor of the oldest page with an unfinished item, and the hashes of the
 * items that are finished from there on. So the next holder misses none, and counts none twice.
 */
export class Position {
  /** Of the page to be read next. */
  cursor: unknown;
  readonly headway: Map<string, Attempts>;
  readonly #pages: Page[] = [];
  /** Finished under an earlier holder, and not yet read again. */
  readonly #inherited: Set<string>;
  #lead = 0;
  #readAll = false;

  constructor(bytes?: Buffer) {
    const saved = bytes ? (fromMsgpack(bytes) as Saved) : undefined;
    this.cursor = saved?.cursor;
    this.headway = new Map(saved?.headway);
    this.#inherited = new Set(saved?.finished);
  }

  get isSettled(): boolean {
    return this.#pages.length === 0;
  }

  get isDone(): boolean {
    return this.#readAll && this.isSettled;
  }

  /** One slow item may hold the cursor back only so far. */
  get mayRead(): boolean {
    return this.#lead < limits.taskLead;
  }

  /** Takes in a page. An item that is finished already is left out. */
  add(keys: string[], next: unknown): (OpenItem | undefined)[] {
    const page: Page = { cursor: this.cursor, open: 0, finished: [] };
    const openItems = keys.map((key) => {
      const keyHash = hash('sha256', key, 'base64').slice(0, 12);
      if (!this.#inherited.delete(keyHash)) return { keyHash, page };
      page.finished.push(keyHash);
      return undefined;
    });
    page.open = keys.length - page.finished.length;
    this.#lead += page.finished.length;
    this.#pages.push(page);
    this.cursor = next;
    this.#readAll = next === undefined;
    this.#advance();
    return openItems;
  }

  finish({ keyHash, page }: OpenItem): void {
    this.headway.delete(keyHash);
    page.finished.push(keyHash);
    page.open--;
    this.#lead++;
    this.#advance();
  }

  #advance(): void {
    while (this.#pages[0]?.open === 0) this.#lead -= this.#pages.shift()?.finished.length ?? 0;
  }

  toBytes(): Buffer {
    const [oldest = this] = this.#pages;
    // A source that drains as it is handled never brings its items again, so the oldest hashes have to go.
    const finished = [
      ...[...this.#inherited].slice(-3 * limits.taskLead),
      ...this.#pages.flatMap((page) => page.finished),
    ];
    return toMsgpack({ cursor: oldest.cursor, finished, headway: [...this.headway] } satisfies Saved);
  }
}
