import type { HttpBindings } from '@hono/node-server';
import type { Context } from 'hono';
import { matchedRoutes } from 'hono/route';
import { Counter, Histogram } from 'prom-client';
import { DropmeshError } from '../base/errors.ts';
import type { Method } from '../protocol/service.ts';
import type { Labels } from './scrape.ts';
import { processRegistry } from './scrape.ts';
import { Traffic } from './traffic.ts';

const buckets = [0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60];

function secondsSince(startedMs: number): number {
  return (performance.now() - startedMs) / 1000;
}

/** Times `run`. Its outcome is `ok`, or what `blame` makes of its error. */
async function timed<T>(timer: Histogram, labels: Labels, run: () => T, blame: (error: unknown) => string): Promise<T> {
  const started = performance.now();
  let outcome = 'ok';
  try {
    return await run();
  } catch (error) {
    outcome = blame(error);
    throw error;
  } finally {
    timer.observe({ ...labels, outcome }, secondsSince(started));
  }
}

/** What one node process has done since it started. No label takes its value from a request. */
export class NodeMetrics {
  readonly registry = processRegistry();
  readonly #ownTimers = new Map<string, Histogram>();
  readonly #traffic = new Traffic(this.registry);

  readonly #requests = new Histogram({
    name: 'dropmesh_http_request_duration_seconds',
    help: 'Time to serve a request.',
    labelNames: ['method', 'route', 'status'],
    buckets,
    registers: [this.registry],
  });

  readonly #peerCalls = new Histogram({
    name: 'dropmesh_peer_call_duration_seconds',
    help: 'Time that a call to a peer took. The outcome is ok or an error code.',
    labelNames: ['peer', 'call', 'outcome'],
    buckets,
    registers: [this.registry],
  });

  readonly #serviceCalls = new Histogram({
    name: 'dropmesh_service_call_duration_seconds',
    help: "Time that a service's method ran. The outcome is ok or error.",
    labelNames: ['service', 'method', 'outcome'],
    buckets,
    registers: [this.registry],
  });

  readonly peerBytes = new Counter({
    name: 'dropmesh_peer_sent_bytes_total',
    help: 'Bytes of the fragments sent to a peer, as stored.',
    labelNames: ['peer'],
    registers: [this.registry],
  });

  readonly repairs = new Counter({
    name: 'dropmesh_repaired_fragments_total',
    help: 'Missing or damaged fragments that were fetched from a peer and stored.',
    registers: [this.registry],
  });

  /** A middleware. A request that no route takes counts under this middleware's own pattern. */
  readonly timeRequest = async (
    c: Context<{ Bindings: Partial<HttpBindings> }>,
    next: () => Promise<void>,
  ): Promise<void> => {
    const started = performance.now();
    const { incoming, outgoing } = c.env ?? {};
    if (incoming?.socket) this.#traffic.follow(incoming.socket);
    await next();
    const { method, path: route } = matchedRoutes(c)[c.req.routeIndex] ?? {};
    // A download writes its own head.
    const status = outgoing?.headersSent ? outgoing.statusCode : c.res.status;
    this.#requests.observe({ method, route, status }, secondsSince(started));
  };

  /** Methods that name the same timer share its histogram. */
  #ownTimer(service: string, method: string, timer: NonNullable<Method['timer']>): Histogram {
    const {
      name = `dropmesh_service_${service}_${method}_duration_seconds`.replaceAll('-', '_'),
      description: help = `Time that ${service}.${method} ran.`,
    } = timer;
    const labelNames = ['service', 'method', 'outcome'];
    const histogram =
      this.#ownTimers.get(name) ?? new Histogram({ name, help, labelNames, buckets, registers: [this.registry] });
    this.#ownTimers.set(name, histogram);
    return histogram;
  }

  /** Returns the function that runs a call of this method, and times it. */
  serviceTimer(service: string, method: string, timer: Method['timer']): (run: () => unknown) => Promise<unknown> {
    const histogram = timer ? this.#ownTimer(service, method, timer) : this.#serviceCalls;
    return (run) => timed(histogram, { service, method }, run, () => 'error');
  }

  async timePeerCall<T>(peer: string, call: string, run: () => Promise<T>): Promise<T> {
    const codeOf = (error: unknown): string => (error instanceof DropmeshError ? error.code : 'internal');
    return timed(this.#peerCalls, { peer, call }, run, codeOf);
  }
}
