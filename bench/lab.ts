import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const run = promisify(execFile);

/** The user's own settings must not reach the programs that are measured. */
const cleanEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(DROPMESH_|ST[A-Z]+$)/.test(name)),
);

/** The folder and the processes of one measurement. */
export class Lab {
  /** The build of dropmesh that is measured here. */
  program = fileURLToPath(new URL('../dist/dropmesh.js', import.meta.url));
  readonly #root: string;
  readonly #children: ChildProcess[] = [];
  readonly #cleanUps: (() => unknown)[] = [];

  constructor(parent: string) {
    this.#root = mkdtempSync(join(realpathSync(parent), 'dropmesh-bench-'));
  }

  folder(...names: string[]): string {
    const path = join(this.#root, ...names);
    mkdirSync(path, { recursive: true });
    return path;
  }

  start(command: string, args: (string | number)[], env: Record<string, string> = {}): ChildProcess {
    const child = spawn(command, args.map(String), {
      env: { ...cleanEnv, ...env },
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    child.stdout?.resume();
    this.#children.push(child);
    return child;
  }

  /** Runs `use` in a lab of its own, which closes when it ends, or with this one. */
  async nested<T>(use: (lab: Lab) => Promise<T>): Promise<T> {
    const lab = new Lab(this.#root);
    lab.program = this.program;
    this.onClose(() => lab.close());
    try {
      return await use(lab);
    } finally {
      await lab.close();
    }
  }

  onClose(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  async close(): Promise<void> {
    await Promise.all(this.#cleanUps.splice(0).map((cleanUp) => cleanUp()));
    const alive = this.#children.filter((child) => child.exitCode === null && child.signalCode === null);
    await Promise.all(alive.map((child) => child.kill() && once(child, 'exit')));
    rmSync(this.#root, { recursive: true, force: true });
  }
}

/** Seconds that `work` takes. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}
