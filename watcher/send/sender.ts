import PQueue from 'p-queue';
import { groupBy } from '../../shared/base/arrays.ts';
import type { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { headerBytesOf } from '../../shared/protocol/batch.ts';
import { type Drop, totalOf } from '../state/drop.ts';
import { type Uplink, Upload, type Verdict } from './upload.ts';

const outageMs = 250;

/** Splits small drops into jobs that fit one pass each. */
export function* jobsOf(drops: Drop[], { window }: Uplink): Generator<Drop[]> {
  for (const sameNode of groupBy(drops, (drop) => (drop.alone ? drop : (drop.record.node ?? ''))).values()) {
    let job: Drop[] = [];
    let [bytes, fragments, headerBytes] = [0, 0, 0];
    for (const drop of sameNode) {
      const { record } = drop;
      const [size, total] = drop.manifest ? [0, 0] : [record.stamp.size, totalOf(record)];
      const roomy = job.length < limits.passFiles && headerBytes < limits.batchHeaderBytes / 4;
      if (job.length > 0 && !(roomy && bytes + size <= window.passBytes && fragments + total <= window.passFragments)) {
        yield job;
        job = [];
        [bytes, fragments, headerBytes] = [0, 0, 0];
      }
      job.push(drop);
      bytes += size;
      fragments += total;
      headerBytes += headerBytesOf(record);
    }
    yield job;
  }
}

/** Runs uploads in three lanes by size, so that a file waits only behind others of its own kind. */
export class Sender {
  readonly #uplink: Uplink;
  readonly #onVerdicts: (verdicts: Map<Drop, Verdict>) => Promise<void>;
  readonly #onError: (error: unknown) => void;
  readonly #small = new PQueue({ concurrency: limits.passesInFlight + 1 });
  readonly #medium = new PQueue({ concurrency: 3 });
  readonly #large = new PQueue({ concurrency: 2 });
  #outage: { until: number; error: DropmeshError } | undefined;

  constructor(
    uplink: Uplink,
    onVerdicts: (verdicts: Map<Drop, Verdict>) => Promise<void>,
    onError: (error: unknown) => void,
  ) {
    this.#uplink = uplink;
    this.#onVerdicts = onVerdicts;
    this.#onError = onError;
  }

  submit(drops: Drop[]): void {
    const { passBytes, passFragments } = this.#uplink.window;
    const small: Drop[] = [];
    for (const drop of drops) {
      drop.busy = true;
      const passes = Math.max(drop.record.stamp.size / passBytes, totalOf(drop.record) / passFragments);
      if (passes <= 1) small.push(drop);
      else if (passes <= 32) this.#start(this.#medium, [drop], 1);
      else this.#start(this.#large, [drop], 0);
    }
    for (const job of jobsOf(small, this.#uplink)) this.#start(this.#small, job, 2);
  }

  #start(lane: PQueue, drops: Drop[], priority: number): void {
    lane.add(async () => this.#onVerdicts(await this.#attempt(drops, priority))).catch(this.#onError);
  }

  async #attempt(drops: Drop[], priority: number): Promise<Map<Drop, Verdict>> {
    const { nodes, signal } = this.#uplink;
    signal.throwIfAborted();
    // With every node down, reading a folder full of files only to fail again would be wasted work.
    const outage = this.#outage;
    if (outage && performance.now() < outage.until) return new Map(drops.map((drop) => [drop, outage.error]));
    const verdicts = await new Upload(this.#uplink, nodes.route(drops[0]?.record.node), priority).run(drops);
    const [error] = verdicts.values();
    if (typeof error === 'object' && error.code === 'unreachable')
      this.#outage = { until: performance.now() + outageMs, error };
    return verdicts;
  }

  async idle(): Promise<void> {
    await Promise.all([this.#small, this.#medium, this.#large].map((lane) => lane.onIdle()));
  }
}
