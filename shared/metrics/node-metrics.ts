import type { HttpBindings } from '@hono/node-server';
import type { Context } from 'hono';
import { matchedRoutes } from 'hono/route';
import { Counter } from 'prom-client';
import { DropmeshError } from '../base/errors.ts';
import type { Method } from '../protocol/service.ts';
import { processRegistry } from './scrape.ts';
import { Timer } from './timer.ts';
import { Traffic } from './traffic.ts';

const serviceLabels = ['service', 'method', 'outcome'];

/** Times `run`. The last label is its outcome: `ok`, or what `blame` makes of its error. */
async function timed<T>(
  timer: Timer,
  [first, second]: [string, string],
  run: () => T,
  blame: (error: unknown) => string,
): Promise<T> {
  const started = performance.now();
  let outcome = 'ok';
  try {
    return await run();
  } catch (error) {
    outcome = blame(error);
    throw error;
  } finally {
    timer.observeSince(started, first, second, outcome);
  }
}

/** What one node process has done since it started. No label takes its value from a request. */
export class NodeMetrics {
  readonly registry = processRegistry();
  readonly #ownTimers = new Map<string, Timer>();
  readonly #traffic = new Traffic(this.registry);

  readonly #requests = new Timer(this.registry, 'dropmesh_http_request_duration_seconds', 'Time to serve a request.', [
    'method',
    'route',
    'status',
  ]);

  readonly #peerCalls = new Timer(
    this.registry,
    'dropmesh_peer_call_duration_seconds',
    'Time that a call to a peer took. The outcome is ok or an error code.',
    ['peer', 'call', 'outcome'],
  );

  readonly #serviceCalls = new Timer(
    this.registry,
    'dropmesh_service_call_duration_seconds',
    "Time that a service's method ran. The outcome is ok or error.",
    serviceLabels,
  );

  readonly peerBytes = new Counter({
    name: 'dropmesh_peer_sent_bytes_total',
    help: 'Bytes of the fragments sent to a peer, as stored.',
    labelNames: ['peer'],
    registers: [this.registry],
  });

  readonly s3Requests = new Counter({
    name: 'dropmesh_s3_requests_total',
    help: "Requests at --s3-port. The outcome is ok or S3's error code.",
    labelNames: ['operation', 'outcome'],
    registers: [this.registry],
  });

  readonly links = this.#counter('dropmesh_shared_links_total', 'Links that were made to a file or a run.');
  readonly repairs = this.#counter(
    'dropmesh_repaired_fragments_total',
    'Missing or damaged fragments that were fetched from a peer and stored.',
  );
  readonly restores = this.#counter('dropmesh_restored_files_total', 'Files brought back from the trash.');
  readonly runs = this.#counter('dropmesh_closed_runs_total', 'Runs that producers have closed at this node.');
  readonly deliveries = this.#counter('dropmesh_delivered_runs_total', 'Runs that an export has written whole.');
  readonly trashDrops = this.#counter(
    'dropmesh_trash_dropped_files_total',
    'Files that left the trash early, for room.',
  );
  readonly refusals = this.#counter('dropmesh_refusals_total', 'Requests refused for their token, right or scope.');
  readonly oldTokenUses = this.#counter('dropmesh_old_token_requests_total', 'Requests that came with --old-token.');
  readonly auditLosses = this.#counter(
    'dropmesh_audit_lost_rows_total',
    'Rows of the audit that could not be written.',
  );

  #counter(name: string, help: string): Counter {
    return new Counter({ name, help, registers: [this.registry] });
  }

  /** A middleware. A request that no route takes counts under this middleware's own pattern. */
  readonly timeRequest = async (
    c: Context<{ Bindings: Partial<HttpBindings> }>,
    next: () => Promise<void>,
  ): Promise<void> => {
    const started = performance.now();
    const { incoming, outgoing } = c.env ?? {};
    if (incoming?.socket) this.#traffic.follow(incoming.socket);
    await next();
    const { method = '', path: route = '' } = matchedRoutes(c)[c.req.routeIndex] ?? {};
    // A download writes its own head.
    const status = outgoing?.headersSent ? outgoing.statusCode : c.res.status;
    this.#requests.observeSince(started, method, route, String(status));
  };

  /** Methods that name the same timer share its histogram. */
  #ownTimer(service: string, method: string, timer: NonNullable<Method['timer']>): Timer {
    const {
      name = `dropmesh_service_${service}_${method}_duration_seconds`.replaceAll('-', '_'),
      description: help = `Time that ${service}.${method} ran.`,
    } = timer;
    const histogram = this.#ownTimers.get(name) ?? new Timer(this.registry, name, help, serviceLabels);
    this.#ownTimers.set(name, histogram);
    return histogram;
  }

  /** Returns the function that runs a call of this method, and times it. */
  serviceTimer(service: string, method: string, timer: Method['timer']): (run: () => unknown) => Promise<unknown> {
    const histogram = timer ? this.#ownTimer(service, method, timer) : this.#serviceCalls;
    return (run) => timed(histogram, [service, method], run, () => 'error');
  }

  async timePeerCall<T>(peer: string, call: string, run: () => Promise<T>): Promise<T> {
    const codeOf = (error: unknown): string => (error instanceof DropmeshError ? error.code : 'internal');
    return timed(this.#peerCalls, [peer, call], run, codeOf);
  }
}
