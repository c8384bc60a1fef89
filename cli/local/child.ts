import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { limits } from '../../shared/base/limits.ts';
import type { Logger } from '../../shared/base/log.ts';
import { backoffMs, pause } from '../../shared/base/time.ts';

export interface Program {
  name: string;
  command: string;
  args: string[];
  options: SpawnOptions;
}

// Outside the terminal's process group, or Ctrl-C would take the mongods away from nodes that are still finishing.
// On Windows the same option opens a console for each child.
const detached = process.platform !== 'win32';

/** A process that is started again whenever it dies. */
export class Child {
  /** How often it has died in quick succession. */
  deaths = 0;
  readonly name: string;
  readonly #ending = new AbortController();
  readonly #life: Promise<void>;
  #process: ChildProcess | undefined;

  constructor(program: Program, log: Logger, stopping: AbortSignal) {
    this.name = program.name;
    this.#life = this.#keepAlive(program, log, stopping);
  }

  async #keepAlive({ name, command, args, options }: Program, log: Logger, stopping: AbortSignal): Promise<void> {
    const { signal } = this.#ending;
    while (!signal.aborted && !stopping.aborted) {
      const startedAt = performance.now();
      this.#process = spawn(command, args, { ...options, detached });
      const [code, cause] = await once(this.#process, 'exit').catch((error: Error) => [null, error.message]);
      this.deaths = performance.now() - startedAt > limits.backoffMaxMs ? 1 : this.deaths + 1;
      // A signal may reach the children too, and one may be gone before this process has heard it.
      await pause(backoffMs(this.deaths + 1), signal);
      if (!signal.aborted && !stopping.aborted)
        log.warn(`${name} ended (${cause ?? `exit code ${code}`}); starting it again`);
    }
  }

  async stop(): Promise<void> {
    this.#ending.abort();
    this.#process?.kill('SIGTERM');
    const deadline = setTimeout(() => this.#process?.kill('SIGKILL'), limits.shutdownMs);
    await this.#life;
    clearTimeout(deadline);
  }
}
