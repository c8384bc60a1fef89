import { setTimeout as sleep } from 'node:timers/promises';
import type { DropmeshClient, Status } from '../client/index.ts';
import { limits } from '../shared/limits.ts';
import type { ProducerStatus } from '../shared/protocol/status.ts';
import { formatSize } from '../shared/values.ts';
import { Switch } from './flags.ts';
import { defineRemoteCommand, producerFlag } from './remote/command.ts';
import { exitCodes } from './remote/exit-codes.ts';
import { ago, type Finding, findingsOf, reasonsOf } from './remote/findings.ts';
import { counted, print, table } from './remote/output.ts';

const counts = ['waiting', 'sending', 'held', 'stuck', 'skipped'] as const;
const detailsShown = 5;
const pollMs = 250;

function indented(details: string[]): string[] {
  const more = details.length > detailsShown ? ['and more; --json lists them'] : [];
  return [...details.slice(0, detailsShown), ...more].map((detail) => `    ${detail}`);
}

function overview(status: Status, findings: Finding[]): string[] {
  const { name, peers, producers, backlog, storedBytes, freeBytes, lastSync } = status;
  const problems = findings.filter(({ level }) => level === 'problem').length;
  const nodes = peers.map((peer) => {
    const health = peer.healthy === null ? 'not called yet' : peer.healthy ? 'ok' : 'FAILING';
    return [peer.name, health, ago(peer.lastSeen), String(peer.backlog), peer.url];
  });
  const sites = producers.map((site) => {
    return [site.name, ago(site.lastSeen), ...counts.map((count) => String(site[count] ?? '-')), site.safeToWipe];
  });
  const siteHeading = ['PRODUCER', 'SEEN', ...counts.map((count) => count.toUpperCase()), 'SAFE TO WIPE'];
  return [
    problems > 0 ? `Node ${name} sees ${counted(problems, 'problem')}.` : `Node ${name} sees nothing wrong.`,
    ...findings.flatMap(({ level, message, details }) => [
      `  ${level === 'problem' ? 'PROBLEM' : 'note'}: ${message}`,
      ...indented(details),
    ]),
    '',
    `${formatSize(storedBytes)} stored, ${formatSize(freeBytes)} free, ${counted(backlog, 'fragment')} to pass on, last tick ${ago(lastSync)}`,
    ...(nodes.length > 0 ? ['', ...table([['PEER', 'HEALTH', 'SEEN', 'BACKLOG', 'URL'], ...nodes], [3])] : []),
    ...(sites.length > 0 ? ['', ...table([siteHeading, ...sites], [2, 3, 4, 5, 6])] : []),
  ];
}

function wipeVerdict(name: string, site: ProducerStatus | undefined, status: Status): string[] {
  const unknown = `It is unknown whether ${name} is safe to wipe`;
  if (!site) {
    const known = status.producers.map((producer) => producer.name).join(', ');
    return [`${unknown}: node ${status.name} has never heard of it${known && `, only of ${known}`}.`];
  }
  if (site.safeToWipe === 'yes') {
    return [
      `${name} is safe to wipe: its watcher's scan ${ago(site.scannedAt ?? null)} found nothing left to send.`,
      ...(site.kept
        ? [`Its ${counted(site.kept, 'kept file')} had receipts, but may have been deleted from the mesh since.`]
        : []),
    ];
  }
  if (!site.reportedAt) return [`${unknown}: no watcher has reported under that name.`];
  if (site.safeToWipe === 'unknown')
    return [`${unknown}: there is no recent, complete scan. Its watcher last reported ${ago(site.reportedAt)}.`];
  const left = counts.filter((count) => site[count]).map((count) => `${site[count]} ${count}`);
  return [
    `${name} is NOT safe to wipe: ${[...left, ...(site.error ? [site.error] : [])].join(', ')}.`,
    ...indented(reasonsOf(site)),
  ];
}

/** The site as a scan that began after this call found it, or as `unknown` if none is reported in time. */
async function afterNextScan(client: DropmeshClient, name: string, first: ProducerStatus): Promise<ProducerStatus> {
  const deadline = performance.now() + limits.reportStaleMs;
  // The next report marks a moment after now by the node's own clock, which may differ from this machine's.
  let since: string | null | undefined;
  for (let site = first; performance.now() < deadline; await sleep(pollMs)) {
    site = (await client.status()).producers.find((producer) => producer.name === name) ?? site;
    if (site.reportedAt !== first.reportedAt) since ??= site.reportedAt;
    if (site.safeToWipe === 'no' || (since && site.scannedAt && site.scannedAt >= since)) return site;
  }
  return { ...first, safeToWipe: 'unknown' };
}

export const command = defineRemoteCommand({
  usage: 'status [--producer NAME]',
  about: 'Shows what is wrong, as one node sees it, and then its peers and producers.',
  flags: {
    producer: { ...producerFlag.producer, help: "Answer whether this watcher's drop folder is safe to wipe" },
    fresh: { schema: Switch, help: 'With --producer: say yes only after a new scan, waiting up to a minute for it' },
  },
  timeout: '10s',
  examples: [
    ['status', 'Is anything wrong?'],
    ['status --producer p1 && echo safe', 'Is everything from p1 stored?'],
  ],
  exits: {
    0: 'Nothing is wrong; with --producer, it is safe to wipe',
    1: 'Something is wrong; with --producer, it is not safe',
    3: 'With --producer: unknown, so not safe either',
  },
  async run(client, { producer: name, fresh, json }) {
    const status = await client.status();
    if (name === undefined) {
      const findings = findingsOf(status);
      const ok = findings.every(({ level }) => level === 'note');
      await print(json ? [JSON.stringify({ ok, findings, ...status })] : overview(status, findings));
      return ok ? exitCodes.done : exitCodes.failed;
    }
    let site = status.producers.find((producer) => producer.name === name);
    if (fresh && site?.safeToWipe === 'yes') site = await afterNextScan(client, name, site);
    const safeToWipe = site?.safeToWipe ?? 'unknown';
    await print(json ? [JSON.stringify(site ?? { name, safeToWipe })] : wipeVerdict(name, site, status));
    return { yes: exitCodes.done, no: exitCodes.failed, unknown: exitCodes.unknown }[safeToWipe];
  },
});
