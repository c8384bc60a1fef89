import { cpus, tmpdir, totalmem } from 'node:os';
import * as v from 'valibot';
import which from 'which';
import { defineCommand } from '../cli/flags/command.ts';
import { listOf, Text } from '../cli/flags/flags.ts';
import { DropmeshError } from '../shared/base/errors.ts';
import { digits, formatSize, size } from '../shared/base/values.ts';
import { type Result, shown, table } from './figures.ts';
import { Lab } from './lab.ts';
import { buildRelease } from './peers/servers.ts';
import { bandwidth } from './workloads/bandwidth.ts';
import { calls } from './workloads/calls.ts';
import { growCatalogue } from './workloads/catalogue.ts';
import { distance } from './workloads/distance.ts';
import { growFile, growFolder } from './workloads/growth.ts';
import { hex } from './workloads/hex.ts';
import { latency } from './workloads/latency.ts';
import { read, readSmall, s3Large, s3Small } from './workloads/read.ts';
import { refill, refillSmall } from './workloads/refill.ts';
import { searchable } from './workloads/searchable.ts';
import { reconcile, scrubAndExport, tuning } from './workloads/tasks.ts';
import { medium, random, small, text } from './workloads/transfer.ts';
import { type PeerName, peerNames, release, type Scale, type Workload } from './workloads/workload.ts';

const workloads: Record<string, Workload> = {
  ...{ small, medium, text, random, latency, hex, read, refill, calls, tuning, reconcile, searchable, distance },
  'read-small': readSmall,
  's3-large': s3Large,
  's3-small': s3Small,
  'scrub-export': scrubAndExport,
  'refill-small': refillSmall,
  bandwidth,
  'grow-file': growFile,
  'grow-folder': growFolder,
  'grow-catalogue': growCatalogue,
};

/** These use what the last release lacks. */
const newer = ['s3-large', 's3-small', 'grow-catalogue'];

/** GridFS and dropmesh fetch their mongod themselves, and Hono is among the packages. */
function isInstalled(peer: PeerName): boolean {
  if (['dropmesh', release, 'gridfs', 'hono'].includes(peer)) return true;
  return (peer === 'garage' ? [peer, 'rclone'] : [peer]).every((program) => which.sync(program, { nothrow: true }));
}

async function measure(lab: Lab, workload: string, scale: Scale, turns: PeerName[]): Promise<Result[]> {
  const measurements = workloads[workload]?.(lab.folder('corpus'), scale) ?? {};
  const results: Result[] = [];
  const today = lab.program;
  for (const peer of turns.filter((peer) => peer !== release || !newer.includes(workload))) {
    const measurement = measurements[peer === release ? 'dropmesh' : peer];
    lab.program = peer === release ? await buildRelease(release) : today;
    for (const figure of measurement ? await lab.nested(measurement) : []) {
      console.error(`${peer}: ${figure.row}: ${shown(figure.value)}`);
      results.push({ ...figure, peer });
    }
  }
  return results;
}

function choice<T extends string>(names: readonly T[]): v.GenericSchema<string | undefined, readonly T[]> {
  return v.pipe(
    listOf(v.picklist(names, `must be among ${names.join(', ')}`)),
    v.transform((chosen) => (chosen.length > 0 ? chosen : names)),
  );
}

const command = defineCommand({
  usage: 'benchmark: npm run bench -- [--workload small,text] [--peer dropmesh,rsync]',
  about: 'Measures dropmesh beside other ways to make three copies, each time on fresh state, and prints one table.',
  flags: {
    workload: {
      schema: choice(Object.keys(workloads)),
      value: 'NAME,NAME',
      list: true,
      help: Object.keys(workloads).join(', '),
    },
    peer: { schema: choice(peerNames), value: 'NAME,NAME', list: true, help: peerNames.join(', ') },
    size: { schema: size(1), value: 'SIZE', default: '512MiB', help: 'The size of a large file' },
    count: { schema: v.optional(digits(1, 1e7)), value: 'N', help: 'How many small files or envelopes' },
    runs: { schema: digits(1, 99), value: 'N', default: '3', help: 'How often to measure each figure' },
    scratch: { schema: Text, value: 'FOLDER', default: tmpdir(), help: 'A folder on the disk to measure' },
  },
  async run({ workload: names, peer: wanted, runs, scratch, ...scale }) {
    const peers = wanted.filter(isInstalled);
    const root = new Lab(scratch);
    for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => root.close().finally(() => process.exit(1)));
    // Peers take turns, so that a slow minute of the machine falls on all of them.
    const turns = Array.from({ length: runs }, () => peers).flat();
    const results: Result[] = [];
    try {
      for (const name of names) results.push(...(await root.nested((lab) => measure(lab, name, scale, turns))));
    } finally {
      await root.close();
    }
    const machine = `${cpus().length} × ${cpus()[0]?.model}, ${formatSize(totalmem())}, Node ${process.version}`;
    console.log(`\n${table(results)}\n\nMedian (range) of ${runs} on ${machine}.`);
    for (const peer of wanted)
      if (!peers.includes(peer)) console.log(`Skipped: ${peer}, or its client, is not on the PATH.`);
    return 0;
  },
});

const exitCode = await command(process.argv.slice(2)).catch((error) => {
  console.error(error instanceof DropmeshError ? error.message : error);
  return 1;
});
process.stdout.write('', () => process.exit(exitCode));
