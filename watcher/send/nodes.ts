import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { Logger } from '../../shared/base/log.ts';

/** The node that some files are going to. */
export interface Route {
  url: string;
}

/** What a node, the network or a source did wrong is a value to act on. Anything else is a bug or a stop, and is thrown. */
export function asFailure(error: unknown): DropmeshError {
  if (error instanceof DropmeshError) return error;
  throw error;
}

/** Spreads files over the nodes, and moves a file on when its node fails. */
export class Nodes {
  readonly urls: string[];
  readonly #log: Logger;
  readonly #failedAt = new Map<string, number>();
  #turn = 0;

  constructor(urls: string[], log: Logger) {
    this.urls = urls;
    this.#log = log;
  }

  after(url: string): string {
    return this.urls[(this.urls.indexOf(url) + 1) % this.urls.length] ?? url;
  }

  /** The node that a file has used so far, else the next in turn that has not failed lately. */
  route(preferred?: string): Route {
    if (preferred && this.urls.includes(preferred)) return { url: preferred };
    const recently = performance.now() - limits.backoffMaxMs;
    const sound = this.urls.filter((url) => (this.#failedAt.get(url) ?? recently) <= recently);
    const choice = sound.length > 0 ? sound : this.urls;
    return { url: choice[this.#turn++ % choice.length] ?? '' };
  }

  /** Tries each node once, from the route's on. Waiting and trying again is left to the caller's back-off. */
  async call<T>(route: Route, request: (url: string) => Promise<T>): Promise<T> {
    const errors: DropmeshError[] = [];
    for (let url = route.url; ; url = this.after(url)) {
      try {
        const result = await request(url);
        if (this.#failedAt.delete(url)) this.#log.info(`${url} answers again`);
        return result;
      } catch (thrown) {
        const error = asFailure(thrown);
        if (!this.#failedAt.has(url)) this.#log.warn(error.message);
        this.#failedAt.set(url, performance.now());
        if (route.url === url) route.url = this.after(url);
        errors.push(error);
        // After a timeout the request may be too large for the link, so it is not repeated as it is.
        if (errors.length < this.urls.length && !hasCode(error, 'timeout')) continue;
        throw errors.find(({ code }) => code !== 'unreachable') ?? error;
      }
    }
  }
}
