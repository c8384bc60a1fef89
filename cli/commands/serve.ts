import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import type { Auth } from 'mongodb';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { createLogger } from '../../shared/base/log.ts';
import { FolderLock } from '../../shared/disk/folder-lock.ts';
import { isWithin } from '../../shared/disk/safe-paths.ts';
import { makeFolder } from '../../watcher/state/state-folder.ts';
import { defineCommand, usageError } from '../flags/command.ts';
import { commonFlags, Text } from '../flags/flags.ts';
import { findMongod } from '../local/find-mongod.ts';
import { LocalMesh, type Settings } from '../local/mesh.ts';
import { stopped, stopSignal } from '../signals.ts';

function readSettings(path: string): Settings | undefined {
  try {
    // The decoder drops a BOM.
    return existsSync(path) ? parseEnv(new TextDecoder().decode(readFileSync(path))) : undefined;
  } catch (error) {
    throw new DropmeshError('cannot_start', `cannot read ${path}: ${messageOf(error)}`);
  }
}

function mongodOf(env: Settings): { port: number; auth: Auth } {
  const form = /^mongodb:\/\/(\w+):([\w-]+)@127\.0\.0\.1:(\d{1,5})\/\w+\?authSource=admin$/;
  const [, username, password, port] = form.exec(env.DROPMESH_MONGO ?? '') ?? [];
  if (port) return { port: Number(port), auth: { username, password } };
  const expected = 'mongodb://USER:PASSWORD@127.0.0.1:PORT/DATABASE?authSource=admin';
  throw usageError(`DROPMESH_MONGO in node.env must read ${expected}; for a MongoDB of your own, run dropmesh node`);
}

function checkDropFolder(folder: string, { DROPMESH_FOLDER: given }: Settings): void {
  if (!given) throw usageError('watch.env needs a DROPMESH_FOLDER');
  const drop = makeFolder(given, 'the drop folder');
  if (isWithin(folder, drop) || isWithin(drop, folder))
    throw usageError(`the drop folder and ${folder} must be apart: secrets and stores would be sent and removed`);
}

export const command = defineCommand({
  usage: 'serve FOLDER',
  about:
    "Runs this machine's part of a mesh, from a folder that `dropmesh init` wrote: for node.env a MongoDB,\n" +
    'a node and a scheduler, and for watch.env a watcher.',
  positional: 'settings',
  flags: {
    settings: { schema: Text, value: 'FOLDER', help: 'The folder. A node keeps its store there too' },
    'log-level': commonFlags['log-level'],
  },
  async run({ settings, 'log-level': level }) {
    const [node, watch] = ['node.env', 'watch.env'].map((name) => readSettings(resolve(settings, name)));
    if (!node && !watch) throw usageError(`${settings} has no node.env and no watch.env; dropmesh init writes them`);
    const folder = makeFolder(settings, 'the settings', false);
    // A path in the files starts from this folder, also for the children.
    process.chdir(folder);
    if (watch) checkDropFolder(folder, watch);
    const store = node && { ...mongodOf(node), mongod: await findMongod(console.log) };
    const lock = await FolderLock.take(folder, 'dropmesh serve');
    const stopping = stopSignal(4 * limits.shutdownMs);
    const mesh = new LocalMesh(await createLogger('serve', level), stopping);
    for (const env of [node, watch]) if (env) env.DROPMESH_LOG_LEVEL ??= level;
    try {
      if (node && store) {
        await mesh.startNode(store.mongod, join(folder, 'mongodb'), store.port, store.auth, node);
        mesh.startClient('the scheduler', ['tick'], node);
      }
      if (watch) mesh.startClient('the watcher', ['watch'], watch);
      await stopped(stopping);
      return 0;
    } finally {
      await mesh.stop();
      lock.release();
    }
  },
});
