import type { Result } from 'hono/router';
import { TrieRouter } from 'hono/router/trie-router';

/** Hono's quick router cannot hold our routes. This one at least searches only once for a path without parameters. */
export class Router<T> extends TrieRouter<T> {
  /** By path, and then by method. */
  readonly #results = new Map<string, Map<string, Result<T>>>();

  override add(method: string, path: string, handler: T): void {
    super.add(method, path, handler);
    for (const known of this.#results.values()) known.clear();
    this.#results.set(path, new Map());
  }

  override match(method: string, path: string): Result<T> {
    const known = this.#results.get(path);
    const result = known?.get(method) ?? super.match(method, path);
    known?.set(method, result);
    return result;
  }
}
