import { Client } from '../shared/http/client.ts';
import { MiB } from '../shared/limits.ts';
import { createLogger } from '../shared/log.ts';
import { Producer } from '../shared/protocol/file.ts';
import { temporaryNames } from '../watcher/ignore.ts';
import type { WatcherOptions } from '../watcher/options.ts';
import { watch } from '../watcher/watcher.ts';
import { defineCommand } from './command.ts';
import { checkProtocol, commonFlags, nodesFlag, Switch, Text, watcherFlags } from './flags.ts';
import { stopSignal } from './signals.ts';

export const command = defineCommand({
  usage: 'watch FOLDER --name p1 --nodes URL,URL',
  about: 'Sends each finished file in FOLDER to the mesh, and removes it once enough stores hold it.',
  positional: 'folder',
  flags: {
    folder: { schema: Text, value: 'FOLDER', help: 'The drop folder, if not given as the argument' },
    name: { schema: Producer, value: 'NAME', help: "This producer's name" },
    ...nodesFlag,
    ...watcherFlags,
    once: { schema: Switch, help: 'Send what is there and exit: 0 only if all of it is safe' },
    ...commonFlags,
  },
  async run(flags) {
    checkProtocol(flags);
    const { folder, name, nodes, protocol, copies, marker, keep, once } = flags;
    const hex = protocol === 'hex';
    const options: WatcherOptions = {
      ...{ folder, nodes, protocol, copies, marker, keep, once },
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
    const { safe, report } = await watch(options, new Client(flags.token), log, stopSignal());
    if (!once) return 0;
    if (report.held > 0) log.info(`originals in their hold, for a later run to remove: ${report.held}`);
    if (safe) log.info('everything is safe');
    else log.error({ problems: report.problems }, 'not everything is safe');
    return safe ? 0 : 1;
  },
});
