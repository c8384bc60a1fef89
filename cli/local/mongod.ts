import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Auth, MongoClient } from 'mongodb';
import { hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';

export function mongodArguments(folder: string, port: number): string[] {
  return [
    ...['--dbpath', folder, '--port', String(port), '--bind_ip', '127.0.0.1'],
    ...['--logpath', join(folder, 'mongod.log'), '--logappend', '--quiet'],
    // By default each of several mongods would take half the machine's memory.
    ...['--wiredTigerCacheSizeGB', '0.5'],
    ...(process.platform === 'win32' ? [] : ['--nounixsocket']),
  ];
}

export const portFile = 'port';

/** Gives a mongod that runs with --auth its one user, which MongoDB allows once. False while it does not answer. */
export async function makeUser(port: number, { username, password }: Auth): Promise<boolean> {
  const client = new MongoClient(`mongodb://127.0.0.1:${port}`, { serverSelectionTimeoutMS: limits.storeSelectMs });
  const unauthorized = '13';
  try {
    await client.db('admin').command({ createUser: username, pwd: password, roles: ['root'] });
    return true;
  } catch (error) {
    return hasCode(error, unauthorized);
  } finally {
    await client.close();
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/**
 * An `up` or a `serve` that was killed outright leaves its mongods running, and they keep their folders locked.
 * This asks one to shut down, once it has shown that it serves this very folder.
 */
export async function stopLeftover(folder: string, auth?: Auth): Promise<void> {
  const read = (name: string): number =>
    existsSync(join(folder, name)) ? Number(readFileSync(join(folder, name), 'utf8')) : 0;
  // The lock file has the mongod's process id, and a clean shutdown empties it.
  const locked = (): boolean => read('mongod.lock') > 0 && isRunning(read('mongod.lock'));
  if (!locked() || !read(portFile)) return;
  const client = new MongoClient(`mongodb://127.0.0.1:${read(portFile)}`, {
    serverSelectionTimeoutMS: limits.storeSilentMs,
    auth,
  });
  const admin = client.db('admin');
  const options = await admin.command({ getCmdLineOpts: 1 }).catch(() => undefined);
  const ours = options?.parsed.storage?.dbPath === folder;
  // A mongod answers a shutdown by hanging up.
  if (ours) await admin.command({ shutdown: 1 }).catch(() => undefined);
  await client.close();
  const deadline = performance.now() + limits.requestMs;
  while (ours && locked() && performance.now() < deadline) await sleep(50);
}
