import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { createInterface } from 'node:readline/promises';
import * as v from 'valibot';
import { limits } from '../../shared/base/limits.ts';
import { createLogger } from '../../shared/base/log.ts';
import { digits } from '../../shared/base/values.ts';
import type { BlobSettings } from '../../shared/blobs/settings.ts';
import { FolderLock } from '../../shared/disk/folder-lock.ts';
import { isWithin } from '../../shared/disk/safe-paths.ts';
import { destinationsOf } from '../../shared/events/setup.ts';
import { Producer } from '../../shared/protocol/file.ts';
import { makeFolder, StateFolder, stateFolderName } from '../../watcher/state/state-folder.ts';
import { blobFlags, blobSettingsOf } from '../flags/blobs.ts';
import { defineCommand, type Flags, usageError, type Values } from '../flags/command.ts';
import { readConfig } from '../flags/config.ts';
import { eventFlags, eventOptionsOf } from '../flags/events.ts';
import {
  checkRetention,
  checkWatcher,
  commonFlags,
  extensionFlags,
  Switch,
  schedulerFlags,
  storageFlags,
  Text,
  watcherFlags,
} from '../flags/flags.ts';
import { findMongod } from '../local/find-mongod.ts';
import { checkPortFree, LocalMesh, type Member, settingsOf } from '../local/mesh.ts';
import { welcome } from '../local/welcome.ts';
import { stopped, stopSignal } from '../signals.ts';

const flags = {
  dir: { schema: Text, value: 'FOLDER', default: './data', help: 'Where the stores are kept' },
  drop: { schema: Text, value: 'FOLDER', default: './drop', help: 'The drop folder' },
  'node-count': { schema: digits(1, 26), value: 'N', default: '3', help: 'How many nodes to run' },
  port: { schema: digits(1, 65_500), value: 'PORT', default: '7400', help: "The first node's port; the others follow" },
  's3-port': {
    schema: v.optional(digits(1, 65_500)),
    value: 'PORT',
    help: "Serve the read side of S3: the first node's port; the others follow",
  },
  name: { schema: Producer, value: 'NAME', default: 'local', help: "The watcher's name as a producer" },
  yes: { schema: Switch, help: 'Adopt a drop folder that already holds files without asking' },
  ...watcherFlags,
  ...schedulerFlags,
  ...extensionFlags,
  ...eventFlags,
  ...storageFlags,
  ...blobFlags,
  ...commonFlags,
} satisfies Flags;

/** For a path whose end may not be there yet. */
function futurePathOf(path: string): string {
  if (existsSync(path)) return realpathSync.native(path);
  return dirname(path) === path ? path : join(futurePathOf(dirname(path)), basename(path));
}

/** Stores are the folders a to z in `dir`, whatever today's --node-count. */
function checkApart(dir: string, drop: string, { target, cold }: BlobSettings, keyFile?: string): void {
  const folders = [target, cold?.target].flatMap((one) => (one && isAbsolute(one) ? [futurePathOf(one)] : []));
  if (keyFile && isWithin(futurePathOf(keyFile), drop))
    throw usageError('--drop must not hold the --blob-key: the key would be sent and removed');
  if (folders.some((folder) => isWithin(folder, drop) || /^[a-z]$/i.test(relative(folder, drop).split(sep)[0] ?? '')))
    throw usageError("--drop must not hold a folder of blobs or lie in a node's: the blobs would be sent and removed");
  if (isWithin(dir, drop) || /^[a-z]$/i.test(relative(dir, drop).split(sep)[0] ?? ''))
    throw usageError("--drop must not hold --dir or lie in a node's folder: the stores would be sent and removed");
}

async function mayAdopt(drop: string, { yes, keep }: Values<typeof flags>): Promise<boolean> {
  if (yes || keep || !process.stdin.isTTY || existsSync(join(drop, stateFolderName)) || readdirSync(drop).length === 0)
    return true;
  const terminal = createInterface(process.stdin, process.stdout);
  const question = `${drop} is not empty. Its files will be stored in the mesh and then REMOVED from it. Go on? [y/N] `;
  const answer = await terminal.question(question).catch(() => 'no');
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

export const command = defineCommand({
  usage: 'up [--dir ./data] [--drop ./drop]',
  about: 'Runs a whole mesh on this machine: a mongod and a node process for each node, a scheduler and a watcher.',
  flags,
  async run(options, given) {
    checkWatcher(options);
    checkRetention(options);
    readConfig(options.config);
    const blobs = blobSettingsOf(options);
    // What a node would refuse should stop us now.
    destinationsOf(eventOptionsOf(options), 'DROPMESH_WEBHOOK_SECRET');
    const { port, copies = 0, 'node-count': count, 'log-level': level, 's3-port': s3Port } = options;
    if (s3Port && Math.abs(s3Port - port) < count)
      throw usageError(`--s3-port and --port must be at least ${count} apart, since each node takes the next of both`);
    if (copies > count) throw usageError(`--copies ${copies} needs a --node-count of at least ${copies}`);
    const [dir, drop] = [makeFolder(options.dir, 'a folder'), makeFolder(options.drop, 'a folder')];
    const members = Array.from({ length: count }, (_, i): Member => {
      const url = `http://127.0.0.1:${port + i}`;
      return { name: String.fromCharCode(97 + i), port: port + i, s3Port: s3Port && s3Port + i, url };
    });
    checkApart(dir, drop, blobs, options['blob-key']);
    for (const member of members) await checkPortFree(member.port);
    for (const member of members) if (member.s3Port) await checkPortFree(member.s3Port, '--s3-port');
    const metricsPort = options['metrics-port'];
    if (members.some((member) => metricsPort && [member.port, member.s3Port].includes(metricsPort)))
      throw usageError(`--metrics-port ${metricsPort} is the port of a node, which serves its own /metrics there`);
    if (metricsPort) await checkPortFree(metricsPort, '--metrics-port');
    if (!(await mayAdopt(drop, options))) return 1;
    const mongod = await findMongod(console.log);

    // A watcher that cannot start should stop us now, with its message, and not be restarted for ever.
    const home = new StateFolder(drop, options.name);
    await home.establish().finally(() => home.close());
    const lock = await FolderLock.take(dir, 'dropmesh up');
    const stopping = stopSignal(4 * limits.shutdownMs);
    const mesh = new LocalMesh(await createLogger('up', level), stopping);
    try {
      const quietly = { ...given, 'log-level': level === 'info' ? 'warn' : level };
      const nodes = members.map(({ url }) => url).join(',');
      await mesh.startNodes(mongod, dir, members, quietly, blobs);
      if (!stopping.aborted) console.log(welcome(members, { ...options, dir, drop }));
      mesh.startClient('the scheduler', ['tick'], settingsOf({ ...quietly, nodes }));
      const own = { nodes, name: options.name, once: undefined, 'state-dir': undefined, 'metrics-host': undefined };
      mesh.startClient('the watcher', ['watch', drop], settingsOf({ ...given, ...own }));
      await stopped(stopping);
      return 0;
    } finally {
      await mesh.stop();
      lock.release();
    }
  },
});
