import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { MongoClient } from 'mongodb';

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

/**
 * A `dropmesh up` that was killed outright leaves its mongods running, and they keep their folders locked.
 * This asks one to shut down, once it has shown that it serves this very folder.
 */
export async function stopLeftover(folder: string): Promise<void> {
  const read = (name: string): string =>
    existsSync(join(folder, name)) ? readFileSync(join(folder, name), 'utf8').trim() : '';
  if (!read('mongod.lock') || !read(portFile)) return;
  const client = new MongoClient(`mongodb://127.0.0.1:${Number(read(portFile))}`, { serverSelectionTimeoutMS: 500 });
  try {
    const { parsed } = await client.db('admin').command({ getCmdLineOpts: 1 });
    if (parsed.storage?.dbPath === folder) await client.db('admin').command({ shutdown: 1 });
  } catch {
    // Nothing listens there, or it hung up, which is how a mongod answers a shutdown.
  } finally {
    await client.close();
  }
}
