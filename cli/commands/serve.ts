import { join, resolve } from 'node:path';
import type { Auth } from 'mongodb';
import { limits } from '../../shared/base/limits.ts';
import { createLogger } from '../../shared/base/log.ts';
import { FolderLock } from '../../shared/disk/folder-lock.ts';
import { isWithin } from '../../shared/disk/safe-paths.ts';
import { makeFolder } from '../../watcher/state/state-folder.ts';
import { defineCommand, usageError } from '../flags/command.ts';
import { commonFlags, Text } from '../flags/flags.ts';
import { findMongod } from '../local/find-mongod.ts';
import { LocalMesh, type Settings } from '../local/mesh.ts';
import { readSettings } from '../local/settings-file.ts';
import { stopped, stopSignal } from '../signals.ts';
import { command as nodeCommand } from './node.ts';
import { command as tickCommand } from './tick.ts';
import { command as watchCommand } from './watch.ts';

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
    const node = readSettings(resolve(settings, 'node.env'), {
      ...tickCommand.syntax.flags,
      ...nodeCommand.syntax.flags,
    });
    const watch = readSettings(resolve(settings, 'watch.env'), watchCommand.syntax.flags);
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
