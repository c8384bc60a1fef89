import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import * as v from 'valibot';
import { hasCode, messageOf } from '../../shared/base/errors.ts';
import { MiB } from '../../shared/base/limits.ts';
import { createLogger, type Logger } from '../../shared/base/log.ts';
import { counted } from '../../shared/base/text.ts';
import { pause } from '../../shared/base/time.ts';
import { isWithin, realPathOf } from '../../shared/disk/safe-paths.ts';
import { Client } from '../../shared/http/client/client.ts';
import { proxyFor } from '../../shared/http/client/proxy.ts';
import { Pool } from '../../shared/http/client/transport.ts';
import { isLoopback } from '../../shared/http/loopback.ts';
import { Access } from '../../shared/http/server/access.ts';
import { Producer } from '../../shared/protocol/file.ts';
import type { WatcherOptions } from '../../watcher/context.ts';
import type { WatcherMetrics } from '../../watcher/metrics.ts';
import { Markers } from '../../watcher/scan/markers.ts';
import { watch } from '../../watcher/watcher.ts';
import { defineCommand, type Flags, usageError, type Values } from '../flags/command.ts';
import { accessFlags, checkWatcher, commonFlags, nodesFlag, Switch, Text, watcherFlags } from '../flags/flags.ts';
import { readWatchConfig } from '../flags/watch-config.ts';
import { stopSignal } from '../signals.ts';

const watchFlags = {
  folder: { schema: Text, value: 'FOLDER', help: 'The drop folder, if not given as the argument' },
  name: { schema: Producer, value: 'NAME', help: "This producer's name" },
  // DROPMESH_CONFIG is a node's file.
  config: {
    schema: v.optional(Text),
    value: 'FILE',
    flagOnly: true,
    help: 'A JSON file with several folders, and their settings',
  },
  ...nodesFlag,
  ...watcherFlags,
  'state-dir': {
    schema: v.optional(Text),
    value: 'FOLDER',
    help: 'With --keep: save the state here, and write nothing to the drop folder',
  },
  'metrics-host': { schema: Text, value: 'HOST', default: '127.0.0.1', help: 'The address to serve /metrics on' },
  ...accessFlags,
  once: { schema: Switch, help: 'Send what is there and exit: 0 only if all of it is safe' },
  ...commonFlags,
} satisfies Flags;
type Settings = Values<typeof watchFlags>;

/** No folder of a --config can have its own. */
const ofProcess = ['once', 'log-level', 'metrics-port', 'metrics-host', 'read-tokens', 'no-auth'];

/** The server lasts as long as the process. Its code is loaded only if it is wanted. */
async function serveMetrics(flags: Settings, log: Logger): Promise<WatcherMetrics | undefined> {
  const { token, 'metrics-port': port, 'metrics-host': host, 'read-tokens': readTokens, 'no-auth': anyHost } = flags;
  if (port === undefined) return undefined;
  if (!token && readTokens.length === 0 && !isLoopback(host) && !anyHost) {
    throw usageError(
      `--metrics-host ${host} would let anyone read the metrics: set DROPMESH_READ_TOKENS, or pass --no-auth`,
    );
  }
  const [{ WatcherMetrics }, { serve }] = await Promise.all([
    import('../../watcher/metrics.ts'),
    import('../../node/server.ts'),
  ]);
  const metrics = new WatcherMetrics(flags.config !== undefined);
  await serve(metrics.app(new Access({ token, readTokens, anyHost }), log), { host, port, flag: '--metrics-port' });
  log.info(`metrics are at http://${host}:${port}/metrics`);
  return metrics;
}

function optionsOf(flags: Settings): WatcherOptions {
  checkWatcher(flags);
  const { folder, name, nodes, protocol, copies, marker, keep, once, bandwidth, ignore, 'state-dir': stateDir } = flags;
  if (stateDir && !keep) throw usageError('--state-dir needs --keep: an original can only be held beside its folder');
  // A setting that cannot be used should stop us now.
  for (const url of nodes) proxyFor(url);
  const hex = protocol === 'hex';
  return {
    ...{ folder, stateDir, nodes, protocol, copies, keep, once, bandwidth, ignore },
    markers: marker.length > 0 ? new Markers(marker, flags['run-depth']) : undefined,
    producer: name,
    settleMs: flags.settle,
    holdMs: flags.hold,
    rescanMs: flags.rescan,
    emptyFoldersMs: flags['remove-empty-folders'],
    fragmentSize: flags['fragment-size'] ?? (hex ? 512 : MiB),
    pass: flags.pass ?? (hex ? 50 : undefined),
    defaultIgnore: !flags['no-default-ignore'],
  };
}

/** Else one would take the other's files, or its state, for its own. */
function checkApart(all: WatcherOptions[]): void {
  const paths = all
    .flatMap(({ folder, stateDir }) => [folder, stateDir ?? []].flat())
    .map((path) => (existsSync(path) ? realPathOf(path) : resolve(path)));
  for (const [i, outer] of paths.entries()) {
    const inner = paths.find((path, j) => i !== j && isWithin(path, outer));
    if (inner)
      throw usageError(`${inner} ${inner === outer ? 'is named twice' : `is inside ${outer}`}; keep the folders apart`);
  }
}

/** Resolves with whether all is safe. */
async function watchFolder(setup: Parameters<typeof watch>[0], stopping: AbortSignal): Promise<boolean> {
  const { safe, report } = await watch(setup, stopping);
  const { log, options } = setup;
  if (!options.once) return true;
  if (report.held > 0) log.info(`originals in their hold, for a later run to remove: ${report.held}`);
  const leftOut = report.ignored ? `, but for ${counted(report.ignored, 'name')} left out on purpose` : '';
  if (safe) log.info(`everything is safe${leftOut}`);
  else log.error({ problems: report.problems }, 'not everything is safe');
  return safe;
}

/** Among several, a folder that cannot be used stops no other. */
const watchAmongOthers: typeof watchFolder = async (setup, stopping) => {
  for (let logged = ''; !stopping.aborted; await pause(setup.options.rescanMs, stopping)) {
    try {
      return await watchFolder(setup, stopping);
    } catch (error) {
      if (!hasCode(error, 'cannot_start')) throw error;
      if (messageOf(error) !== logged) setup.log.error(messageOf(error));
      logged = messageOf(error);
      if (setup.options.once) break;
    }
  }
  return !setup.options.once;
};

export const command = defineCommand({
  usage: 'watch FOLDER --name p1 --nodes URL,URL\n       dropmesh watch --config FILE',
  about: 'Sends each finished file in FOLDER to the mesh, and removes it once enough stores hold it.',
  positional: 'folder',
  excuse: 'config',
  flags: watchFlags,
  async run(flags, given) {
    const { config } = flags;
    if (config && flags.folder) throw usageError('give either a folder or --config');
    const folders = config ? readWatchConfig(config, watchFlags, ofProcess, flags, given) : [flags];
    const all = folders.map(optionsOf);
    checkApart(all);
    const [first = flags] = folders;
    const logOf = (name: string): Promise<Logger> => createLogger(name, first['log-level']);
    const metrics = await serveMetrics(first, await logOf(config ? 'watcher' : `watcher ${first.name}`));
    const stopping = stopSignal();
    const watching = all.map(async (options, i) => {
      const client = new Client(folders[i]?.token, new Pool({ proxied: true, bandwidth: options.bandwidth }));
      const setup = {
        options,
        client,
        log: await logOf(`watcher ${options.producer}`),
        metrics: metrics?.of(options.folder),
      };
      return (config ? watchAmongOthers : watchFolder)(setup, stopping);
    });
    return (await Promise.all(watching)).every(Boolean) ? 0 : 1;
  },
});
