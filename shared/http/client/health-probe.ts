import { limits } from '../../base/limits.ts';

type Probe = (url: string, signal: AbortSignal) => Promise<unknown>;

const memoryMs = 10 * limits.requestMs;

/**
 * A slow link deserves a long timeout and a frozen node a short one. A probe beside a request that takes a while tells
 * the two apart. On a link with a long queue the probe waits behind that very request, so after a late answer the next
 * probes of that node get more time. Otherwise no large request would ever get through.
 */
export class HealthProbe {
  readonly #probe: Probe;
  readonly #patience = new Map<string, { ms: number; until: number }>();

  constructor(probe: Probe) {
    this.#probe = probe;
  }

  /** Calls `onSilence` if the node stops answering. Returns the function that ends the watch. */
  watch(url: string, onSilence: () => void): () => void {
    let watching = true;
    const probeAgain = async (): Promise<void> => {
      timer = setTimeout(onSilence, this.#patienceWith(url));
      await this.#time(url);
      clearTimeout(timer);
      if (watching) timer = setTimeout(probeAgain, limits.probeEveryMs);
    };
    let timer = setTimeout(probeAgain, limits.probeEveryMs);
    return () => {
      watching = false;
      clearTimeout(timer);
    };
  }

  #patienceWith(url: string): number {
    const earned = this.#patience.get(url);
    return earned && earned.until > performance.now() ? earned.ms : limits.probeMs;
  }

  async #time(url: string): Promise<void> {
    const startedAt = performance.now();
    try {
      // Any status is an answer: if the store is down, the request fails by itself.
      await this.#probe(url, AbortSignal.timeout(limits.requestMs + limits.probeMs));
    } catch {
      // A node that is shutting down refuses connections, yet finishes its requests.
      return;
    }
    const ms = Math.min(4 * (performance.now() - startedAt), limits.requestMs);
    if (ms >= this.#patienceWith(url)) this.#patience.set(url, { ms, until: performance.now() + memoryMs });
  }
}
