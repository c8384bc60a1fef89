import { hash } from 'node:crypto';
import {
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DropmeshError, hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';

// A lock is an empty file whose name says who owns it, so it can be made on a full disk. Each contender makes its own
// and then looks for others: two can never both find none.

const beatMs = 1000;

/** Equal for processes that can see each other's ids: not so across machines, boots or containers. */
function processScope(): string {
  if (process.platform !== 'linux') return hash('sha256', hostname()).slice(0, 8);
  return hash('sha256', readFileSync('/proc/sys/kernel/random/boot_id') + readlinkSync('/proc/self/ns/pid')).slice(
    0,
    8,
  );
}

/** What tells a process from a later one with its id; undefined if it is not running. */
function birthOf(pid: number): string | undefined {
  try {
    if (process.platform !== 'linux') return process.kill(pid, 0) && '0';
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return fields[0] === 'Z' ? undefined : fields[19];
  } catch (error) {
    return hasCode(error, 'EPERM') ? '0' : undefined;
  }
}

async function isAlive(path: string, [pid, birth, scope]: string[]): Promise<boolean> {
  if (scope === processScope()) return birthOf(Number(pid)) === birth;
  // Its clock may be anywhere, so only a change of the file's time counts.
  const beat = (): number | undefined => statSync(path, { throwIfNoEntry: false })?.mtimeMs;
  const first = beat();
  for (let waited = 0; waited < limits.lockStaleMs && beat() === first; waited += beatMs / 4) await sleep(beatMs / 4);
  return beat() !== undefined && beat() !== first;
}

/** Keeps a second process out of a folder. One that was killed does not block its successor. */
export class FolderLock {
  readonly #path: string;
  readonly #heartbeat: NodeJS.Timeout;

  private constructor(path: string) {
    this.#path = path;
    writeFileSync(path, '');
    this.#heartbeat = setInterval(() => {
      try {
        utimesSync(path, new Date(), new Date());
      } catch {
        // The owner asks `held` before it changes anything.
      }
    }, beatMs).unref();
  }

  /** With `file`, it locks only the file of that name in the folder. */
  static async take(folder: string, label: string, file?: string): Promise<FolderLock> {
    const owner = `${label} on ${hostname()}`.replace(/[^\w .-]/g, '_').slice(0, 150);
    const kind = file === undefined ? 'lock' : `.lock-${hash('sha256', file).slice(0, 12)}`;
    const own = [kind, process.pid, birthOf(process.pid), processScope(), owner].join('+');
    const lock = new FolderLock(join(folder, own));
    for (const name of readdirSync(folder).filter((name) => name.startsWith(`${kind}+`) && name !== own)) {
      const fields = name.split('+').slice(1);
      if (await isAlive(join(folder, name), fields)) {
        lock.release();
        const what = file === undefined ? folder : join(folder, file);
        throw new DropmeshError('cannot_start', `${what} is in use by ${fields[3]} (process ${fields[0]})`);
      }
      rmSync(join(folder, name), { force: true });
    }
    return lock;
  }

  /** False once the folder is gone, or another process took this one for dead. */
  get held(): boolean {
    return existsSync(this.#path);
  }

  release(): void {
    clearInterval(this.#heartbeat);
    if (this.held) rmSync(this.#path, { force: true });
  }
}
