import { setTimeout as sleep } from 'node:timers/promises';
import { KiB } from '../../base/limits.ts';
import { type Rates, ratesAt, type Timetable } from '../../base/timetable.ts';

/** Timers fire late; this much lateness is made up for. */
const slackMs = 50;

/** Shares a byte rate among all transfers, a slice at a time, so that a small one gets through beside a large one. */
export class Pacer {
  readonly #timetable: Timetable;
  readonly #direction: keyof Rates;
  #freeAt = 0;

  constructor(timetable: Timetable, direction: keyof Rates) {
    this.#timetable = timetable;
    this.#direction = direction;
  }

  /** Bytes a second at present. */
  get rate(): number {
    return ratesAt(this.#timetable, new Date())[this.#direction];
  }

  /** The same bytes, each slice when its time has come. */
  async *pace(source: Iterable<Buffer> | AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (let rest of source) {
      while (rest.length > 0) {
        const { rate } = this;
        const slice = rate === Infinity ? rest : rest.subarray(0, Math.ceil(Math.min(rate / 20, 64 * KiB)));
        this.#freeAt = Math.max(this.#freeAt, performance.now() - slackMs) + (slice.length * 1000) / rate;
        if (this.#freeAt > performance.now()) await sleep(this.#freeAt - performance.now());
        yield slice;
        rest = rest.subarray(slice.length);
      }
    }
  }
}

export type Pacers = Record<keyof Rates, Pacer>;

const made = new WeakMap<Timetable, Pacers>();

/** All that were given one setting share its rates. */
export function pacersOf(timetable: Timetable | undefined): Pacers | undefined {
  if (timetable && !made.has(timetable))
    made.set(timetable, { up: new Pacer(timetable, 'up'), down: new Pacer(timetable, 'down') });
  return timetable && made.get(timetable);
}
