import { MiB } from '../../shared/base/limits.ts';
import { createLogger, type Logger } from '../../shared/base/log.ts';
import { Client } from '../../shared/http/client/client.ts';
import { Access, isLoopback } from '../../shared/http/server/access.ts';
import { Producer } from '../../shared/protocol/file.ts';
import type { WatcherOptions } from '../../watcher/context.ts';
import type { WatcherMetrics } from '../../watcher/metrics.ts';
import { temporaryNames } from '../../watcher/scan/ignore.ts';
import { Markers } from '../../watcher/scan/markers.ts';
import { watch } from '../../watcher/watcher.ts';
import { defineCommand, type Flags, usageError, type Values } from '../flags/command.ts';
import {
  accessFlags,
  checkMarkers,
  checkProtocol,
  commonFlags,
  nodesFlag,
  Switch,
  Text,
  watcherFlags,
} from '../flags/flags.ts';
import { stopSignal } from '../signals.ts';

const watchFlags = {
  folder: { schema: Text, value: 'FOLDER', help: 'The drop folder, if not given as the argument' },
  name: { schema: Producer, value: 'NAME', help: "This producer's name" },
  ...nodesFlag,
  ...watcherFlags,
  'metrics-host': { schema: Text, value: 'HOST', default: '127.0.0.1', help: 'The address to serve /metrics on' },
  ...accessFlags,
  once: { schema: Switch, help: 'Send what is there and exit: 0 only if all of it is safe' },
  ...commonFlags,
} satisfies Flags;

/** The server lasts as long as the process. Its code is loaded only if it is wanted. */
async function serveMetrics(flags: Values<typeof watchFlags>, log: Logger): Promise<WatcherMetrics | undefined> {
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
  const metrics = new WatcherMetrics(flags.folder);
  await serve(metrics.app(new Access({ token, readTokens, anyHost }), log), { host, port, flag: '--metrics-port' });
  log.info(`metrics are at http://${host}:${port}/metrics`);
  return metrics;
}

export const command = defineCommand({
  usage: 'watch FOLDER --name p1 --nodes URL,URL',
  about: 'Sends each finished file in FOLDER to the mesh, and removes it once enough stores hold it.',
  positional: 'folder',
  flags: watchFlags,
  async run(flags) {
    checkProtocol(flags);
    checkMarkers(flags);
    const { folder, name, nodes, protocol, copies, marker, keep, once } = flags;
    const hex = protocol === 'hex';
    const options: WatcherOptions = {
      ...{ folder, nodes, protocol, copies, keep, once },
      markers: marker.length > 0 ? new Markers(marker, flags['run-depth']) : undefined,
      producer: name,
      settleMs: flags.settle,
      holdMs: flags.hold,
      rescanMs: flags.rescan,
      fragmentSize: flags['fragment-size'] ?? (hex ? 512 : MiB),
      pass: flags.pass ?? (hex ? 50 : undefined),
      bytesPerSecond: flags.bandwidth,
      ignore: [...(flags['no-default-ignore'] ? [] : temporaryNames), ...flags.ignore],
    };
    const log = await createLogger(`watcher ${name}`, flags['log-level']);
    const metrics = await serveMetrics(flags, log);
    const { safe, report } = await watch({ options, client: new Client(flags.token), log, metrics }, stopSignal());
    if (!once) return 0;
    if (report.held > 0) log.info(`originals in their hold, for a later run to remove: ${report.held}`);
    if (safe) log.info('everything is safe');
    else log.error({ problems: report.problems }, 'not everything is safe');
    return safe ? 0 : 1;
  },
});
