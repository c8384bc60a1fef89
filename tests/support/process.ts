import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { until } from './wait.ts';

export const program = fileURLToPath(new URL('../../dist/dropmesh.js', import.meta.url));

const running = new Set();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

// Tests bring their own certificates, and Node takes a quarter of a start to load the machine's extra ones.
const cleanEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(DROPMESH_|NODE_EXTRA_CA_CERTS$)/.test(name)),
);

/** A real process that a test can stop, kill, freeze and start again. */
export class Process {
  output = '';

  constructor(command, args, { env = {}, ...options } = {}) {
    Object.assign(this, { command, args, options: { ...options, env: { ...cleanEnv, ...env } } });
  }

  start() {
    const child = spawn(this.command, this.args, { stdio: ['ignore', 'pipe', 'pipe'], ...this.options });
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text) => {
        this.output += text;
      });
    }
    running.add(child);
    this.child = child;
    /** Resolves with the exit code, or the signal that ended it. */
    this.exited = once(child, 'close').then(([code, signal]) => {
      running.delete(child);
      return code ?? signal;
    });
    return this;
  }

  get alive() {
    return running.has(this.child);
  }

  /** The JSON log lines so far. */
  get logs() {
    const lines = this.output.split('\n').slice(0, -1);
    return lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  }

  async says(pattern) {
    await until(`the output matches ${pattern}`, () => pattern.test(this.output)).catch((error) => {
      throw new Error(`${error.message}; it is:\n${this.output.slice(-3000)}`);
    });
  }

  freeze() {
    this.child.kill('SIGSTOP');
  }

  thaw() {
    this.child.kill('SIGCONT');
  }

  stop(signal = 'SIGTERM') {
    this.child?.kill(signal);
    this.child?.kill('SIGCONT');
    return this.exited;
  }

  kill() {
    return this.stop('SIGKILL');
  }
}

/** The built program, or the `release` at that path, not yet started. */
export function dropmesh(args, { release = program, ...options } = {}) {
  return new Process(process.execPath, [release, ...args.map(String)], options);
}

export async function runDropmesh(args, options) {
  const run = dropmesh(args, options).start();
  return { code: await run.exited, output: run.output };
}
