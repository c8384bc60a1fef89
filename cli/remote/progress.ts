import { Format, type Options, SingleBar } from 'cli-progress';
import { formatSize } from '../../shared/base/values.ts';

const rateWindowMs = 5000;

/** It is drawn on standard error, and only if that is a terminal. */
export function createBar(format: (options: Options) => string): SingleBar {
  // With linewrap and a visible cursor, Ctrl-C leaves the terminal in no special mode.
  return new SingleBar({ format, barsize: 16, linewrap: true, clearOnComplete: true });
}

/** One bar for all the files of a command. */
export class Progress {
  readonly #bar = createBar((options) => this.#line(options));
  readonly #totalBytes: number;
  readonly #totalFiles: number;
  #bytes = 0;
  #files = 0;
  /** Only what crossed the network counts for the rate. */
  #moved = 0;
  readonly #samples = [{ at: performance.now(), moved: 0 }];

  constructor(totalBytes: number, totalFiles: number) {
    this.#totalBytes = totalBytes;
    this.#totalFiles = totalFiles;
  }

  show(): void {
    this.#bar.start(this.#totalBytes, this.#bytes);
  }

  hide(): void {
    this.#bar.stop();
  }

  /** Runs the work on one file, which says how far into the file it is and how many bytes it has just moved. */
  async track<T>(size: number, work: (meter: Meter) => Promise<T>): Promise<T> {
    let reached = 0;
    const meter: Meter = (position, moved) => {
      this.#bytes += position - reached;
      this.#moved += moved;
      reached = position;
    };
    try {
      return await work(meter);
    } finally {
      meter(size, 0);
      this.#files++;
    }
  }

  #rate(): number {
    const now = { at: performance.now(), moved: this.#moved };
    if (now.at - (this.#samples.at(-1)?.at ?? 0) > rateWindowMs / 50) this.#samples.push(now);
    while (now.at - (this.#samples[1]?.at ?? now.at) > rateWindowMs) this.#samples.shift();
    const [oldest = now] = this.#samples;
    return (1000 * (now.moved - oldest.moved)) / Math.max(now.at - oldest.at, 1);
  }

  #line(options: Options): string {
    const share = Math.min(this.#totalBytes > 0 ? this.#bytes / this.#totalBytes : this.#files / this.#totalFiles, 1);
    const rate = this.#rate();
    const seconds = Math.ceil(Math.max(this.#totalBytes - this.#bytes, 0) / rate);
    return [
      `[${Format.BarFormat(share, options)}] ${Math.floor(100 * share)}% of ${formatSize(this.#totalBytes)}`,
      `${formatSize(Math.round(rate))}/s`,
      `${rate > 0 ? Format.TimeFormat(seconds, options, 1) : '?'} left`,
      ...(this.#totalFiles > 1 ? [`${this.#files}/${this.#totalFiles} files`] : []),
    ].join('  ');
  }
}

export type Meter = (position: number, moved: number) => void;
