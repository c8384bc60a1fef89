import { spawn } from 'node:child_process';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import type { RunInfo } from '../../shared/protocol/runs.ts';

export function nameOf(subject: FileInfo | RunInfo): string {
  return 'name' in subject ? subject.name : subject.filename;
}

/** Runs the user's command once, with no shell. Resolves with how it failed, if it did. */
export function runCommand(
  [program = '', ...args]: string[],
  subject: FileInfo | RunInfo,
  settings: Record<string, string | undefined>,
  stopping: AbortSignal,
): Promise<string | undefined> {
  const env = {
    ...process.env,
    ...settings,
    DROPMESH_EVENT_ID: subject.id,
    DROPMESH_EVENT_PRODUCER: subject.producer,
    DROPMESH_EVENT_NAME: nameOf(subject),
  };
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { env, stdio: ['pipe', 'inherit', 'inherit'] });
    // It gets a moment to finish, so that a stop seldom makes it run twice.
    let timer: NodeJS.Timeout | undefined;
    const stop = (): void => {
      timer = setTimeout(() => child.kill(), limits.shutdownMs / 2);
    };
    stopping.addEventListener('abort', stop);
    // It need not read its input.
    child.stdin.on('error', () => undefined).end(`${JSON.stringify(subject)}\n`);
    child.on('error', (error) => {
      if (hasCode(error, 'ENOENT', 'EACCES'))
        reject(new DropmeshError('cannot_start', `cannot run ${program}: ${error.message}`));
      else resolve(error.message);
    });
    child.on('exit', (code, signal) => {
      clearTimeout(timer);
      stopping.removeEventListener('abort', stop);
      resolve(code === 0 ? undefined : signal ? `was ended by ${signal}` : `exited with ${code}`);
    });
  });
}
