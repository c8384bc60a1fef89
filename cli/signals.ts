import { setMaxListeners } from 'node:events';
import { DropmeshError } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';

const parent = process.ppid;

/**
 * Aborts when the process is told to stop, or when the `dropmesh up` or npm that started it is gone.
 * Work that will not end in time is abandoned: every step is safe to crash after.
 */
export function stopSignal(graceMs: number = limits.shutdownMs): AbortSignal {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const stop = (): void => {
    controller.abort(new DropmeshError('busy', 'the process is stopping'));
    setTimeout(() => process.exit(1), graceMs).unref();
  };
  for (const event of ['SIGINT', 'SIGTERM', 'SIGHUP', 'disconnect']) process.on(event, stop);
  // It may have gone while this process was still loading.
  if (process.connected === false) stop();
  // npm passes SIGTERM to the shell that it put in between, and dash dies of it without passing it on.
  if (['start', 'npx'].includes(process.env.npm_lifecycle_event ?? ''))
    setInterval(() => process.ppid === parent || stop(), 500).unref();
  // Whoever read the log has gone, which is no reason to crash.
  process.stdout.on('error', () => undefined);
  return controller.signal;
}

export function stopped(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve())));
}
