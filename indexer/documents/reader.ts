import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { limits } from '../../shared/base/limits.ts';
import { formatSize } from '../../shared/base/values.ts';
import type { Content } from '../../shared/search/search-index.ts';
import type { DocumentKind } from './kinds.ts';

export interface Request {
  kind: DocumentKind;
  bytes: Buffer;
  /** The reading stops once it has more. */
  maxChars: number;
}

/** Reads the text of documents, one at a time, in a process that a bad one may end. The first document starts it. */
export class DocumentReader {
  readonly #queue = new PQueue({ concurrency: 1 });
  readonly #program: URL | string;
  readonly #bounds: Pick<typeof limits, 'documentMs' | 'documentMemoryBytes'>;
  #child: ChildProcess | undefined;

  /** The build puts that program beside this one. */
  constructor(program: URL | string = new URL('documents.js', import.meta.url), bounds = limits) {
    this.#program = program;
    this.#bounds = bounds;
  }

  /** It throws only for what is no fault of the document. */
  read(request: Request): Promise<Content> {
    return this.#queue.add(() => this.#read(request));
  }

  close(): void {
    this.#child?.kill('SIGKILL');
    this.#child = undefined;
  }

  async #read(request: Request): Promise<Content> {
    const { documentMs, documentMemoryBytes } = this.#bounds;
    // It gets none of the indexer's secrets.
    const options = { serialization: 'advanced', stdio: 'ignore', env: {} } as const;
    if (!this.#child?.connected)
      this.#child = fork(this.#program, [String(documentMemoryBytes)], { ...options, execArgv: [] });
    const [child, over] = [this.#child, new AbortController()];
    const { signal } = over;
    // A reader that can still answer stops early, so that a long document gives its first pages.
    child.send({ ...request, stopAt: Date.now() + 0.8 * documentMs }, () => undefined);
    try {
      return await Promise.race([
        once(child, 'message', { signal }).then(([content]) => content as Content),
        once(child, 'exit', { signal }).then(([, cause]) => {
          // Such as a Ctrl-C, which reaches both processes.
          if (cause === 'SIGINT' || cause === 'SIGTERM') throw new Error('the reader of documents was stopped');
          const memory = `reading it takes more than ${formatSize(documentMemoryBytes)} of memory`;
          return { textMissing: cause ? memory : 'its reader has failed on it' };
        }),
        sleep(documentMs, undefined, { signal }).then(() => {
          this.close();
          return { textMissing: `reading it takes more than ${documentMs / 1000} s` };
        }),
      ]);
    } finally {
      over.abort();
    }
  }
}
