import PQueue from 'p-queue';
import { groupBy } from '../../shared/base/arrays.ts';
import type { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { headerBytesOf } from '../../shared/protocol/batch.ts';
import type { Context } from '../context.ts';
import { type Drop, totalOf } from '../state/drop.ts';
import { Upload, type UploadResult } from './upload.ts';
import type { Window } from './window.ts';

const outageMs = 250;

type OnResults = (results: Map<Drop, UploadResult>) => Promise<void>;

/** Splits small drops into jobs that fit one pass each. */
export function* jobsOf(drops: Drop[], window: Window): Generator<Drop[]> {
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

/** Runs uploads in three queues by size, so that a file waits only behind others of its own kind. */
export class Sender {
  readonly #context: Context;
  readonly #onResults: OnResults;
  readonly #onError: (error: unknown) => void;
  readonly #small = new PQueue({ concurrency: limits.passesInFlight + 1 });
  readonly #medium = new PQueue({ concurrency: 3 });
  readonly #large = new PQueue({ concurrency: 2 });
  #outage: { until: number; error: DropmeshError } | undefined;

  constructor(context: Context, onResults: OnResults, onError: (error: unknown) => void) {
    this.#context = context;
    this.#onResults = onResults;
    this.#onError = onError;
  }

  submit(drops: Drop[]): void {
    const { passBytes, passFragments } = this.#context.window;
    const small: Drop[] = [];
    for (const drop of drops) {
      drop.note({ busy: true });
      const passes = Math.max(drop.record.stamp.size / passBytes, totalOf(drop.record) / passFragments);
      if (passes <= 1) small.push(drop);
      else if (passes <= 32) this.#start(this.#medium, [drop], 1);
      else this.#start(this.#large, [drop], 0);
    }
    this.#startSmall(jobsOf(small, this.#context.window));
  }

  #start(queue: PQueue, drops: Drop[], priority: number): void {
    queue.add(() => this.#run(drops, priority)).catch(this.#onError);
  }

  /**
   * Each job is cut when its turn comes, to fit the window as it is then. That is once the one before it has been read:
   * jobs that were read side by side would all leave late, and the nodes would idle meanwhile.
   */
  #startSmall(jobs: Iterator<Drop[]>): void {
    const runNext = async (): Promise<void> => {
      const { done, value } = jobs.next();
      if (done) return;
      let started = false;
      const startNext = (): void => {
        if (!started) this.#startSmall(jobs);
        started = true;
      };
      await this.#run(value, 2, startNext).finally(startNext);
    };
    this.#small.add(runNext).catch(this.#onError);
  }

  async #run(drops: Drop[], priority: number, onRead?: () => void): Promise<void> {
    await this.#onResults(await this.#attempt(drops, priority, onRead));
  }

  async #attempt(drops: Drop[], priority: number, onRead?: () => void): Promise<Map<Drop, UploadResult>> {
    this.#context.signal.throwIfAborted();
    // With every node down, reading a folder full of files only to fail again would be wasted work.
    const outage = this.#outage;
    if (outage && performance.now() < outage.until) return new Map(drops.map((drop) => [drop, outage.error]));
    const results = await new Upload(this.#context, priority, drops[0]?.record.node).run(drops, onRead);
    const [error] = results.values();
    if (typeof error === 'object' && error.code === 'unreachable')
      this.#outage = { until: performance.now() + outageMs, error };
    return results;
  }

  async idle(): Promise<void> {
    await Promise.all([this.#small, this.#medium, this.#large].map((queue) => queue.onIdle()));
  }
}
