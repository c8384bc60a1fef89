import type { FileInfo } from '../../client/index.ts';
import { allFinished, groupBy, sum } from '../../shared/base/arrays.ts';
import { hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { RunInfo } from '../../shared/protocol/runs.ts';
import { exitCodeOf, exitCodes, JsonList, print, warn } from './output.ts';
import { type Meter, Progress } from './progress.ts';

/** What a failure is about: a stored file, a name that was asked for, or a local path. */
export type Subject = Partial<FileInfo> & { filename: string; path?: string; sent?: string; run?: RunInfo };

/** The node's trouble, and not one file's: the files after it would fail in the same way. */
function stopsAll(error: unknown): boolean {
  const code = exitCodeOf(error);
  return (
    code === exitCodes.unreachable || code === exitCodes.refused || hasCode(error, 'short_of_copies', 'store_full')
  );
}

/** Tells what becomes of each file of a command, and works out the exit code. One bad file does not stop the rest. */
export class Results {
  readonly #json: JsonList | undefined;
  readonly #failures: number[] = [];
  #succeeded = 0;
  #progress: Progress | undefined;

  private constructor(json: boolean) {
    this.#json = json ? new JsonList() : undefined;
  }

  /** Resolves with the exit code. The JSON is whole even if `work` throws. */
  static async of(json: boolean, work: (results: Results) => Promise<void>): Promise<number> {
    const results = new Results(json);
    try {
      await work(results);
    } finally {
      await results.#json?.end();
    }
    const [first = exitCodes.done, ...others] = results.#failures;
    const total = results.#succeeded + results.#failures.length;
    if (first !== exitCodes.done && total > 1) warn(`${results.#failures.length} of ${total} failed`);
    return others.every((code) => code === first) ? first : exitCodes.failed;
  }

  get allWell(): boolean {
    return this.#failures.length === 0;
  }

  /** The work on a file has ended. With `isGood` false, its outcome counts as a failure all the same. */
  async done(subject: Subject, result: string, lines: string | string[], isGood = true): Promise<void> {
    if (isGood) this.#succeeded++;
    else this.#failures.push(exitCodes.failed);
    await this.#aside(() => this.#json?.add({ ...subject, result }) ?? print([lines].flat()));
  }

  /** Throws the error if it ends the whole command. */
  async failed(subject: Subject, error: unknown): Promise<void> {
    if (!(error instanceof Error && 'code' in error)) throw error;
    const body = { code: error.code, message: messageOf(error) };
    await this.#aside(() => this.#json?.add({ ...subject, result: 'failed', error: body }));
    if (stopsAll(error)) throw error;
    this.#failures.push(exitCodeOf(error));
    this.note(`${subject.filename}: ${body.message}`);
  }

  note(line: string): void {
    this.#aside(() => warn(line));
  }

  /** Works on many small files at a time, beside a few large ones. */
  async each<T extends Subject>(subjects: T[], work: (subject: T) => Promise<void>): Promise<void> {
    let left = subjects.length;
    let stopped = false;
    const worker = async (queue: Iterable<T>): Promise<void> => {
      for (const subject of queue) {
        if (stopped) return;
        try {
          await work(subject).catch((error) => this.failed(subject, error));
          left--;
        } catch (error) {
          stopped = true;
          throw error;
        }
      }
    };
    const bySize = groupBy(subjects, ({ size }) => (size ?? 0) > limits.wholeFileFragmentBytes);
    const workers = [...bySize].flatMap(([large, group]) => {
      const queue = group.values();
      return Array.from({ length: large ? limits.largeFilesAtOnce : limits.smallFilesAtOnce }, () => worker(queue));
    });
    await allFinished(workers).catch((error) => {
      if (subjects.length > 1) this.note(`stopped with ${left} of ${subjects.length} files left`);
      throw error;
    });
  }

  /** The same, under a progress bar. */
  async transfer<T extends Subject>(subjects: T[], work: (subject: T, meter: Meter) => Promise<void>): Promise<void> {
    if (subjects.length === 0) return;
    const progress = new Progress(
      sum(subjects, ({ size }) => size ?? 0),
      subjects.length,
    );
    this.#progress = progress;
    progress.show();
    try {
      await this.each(subjects, (subject) => progress.track(subject.size ?? 0, (meter) => work(subject, meter)));
    } finally {
      progress.hide();
      this.#progress = undefined;
    }
  }

  #aside<T>(write: () => T): T {
    this.#progress?.hide();
    const written = write();
    this.#progress?.show();
    return written;
  }
}
