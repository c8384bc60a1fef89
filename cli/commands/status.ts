import { setTimeout as sleep } from 'node:timers/promises';
import type { DropmeshClient, Status } from '../../client/index.ts';
import { limits } from '../../shared/base/limits.ts';
import { ago, atLeast, counted } from '../../shared/base/text.ts';
import { formatSize } from '../../shared/base/values.ts';
import type { Finding, ProducerStatus } from '../../shared/protocol/status.ts';
import { uploadsService } from '../../shared/protocol/uploads-service.ts';
import { findingsOf, placeOf, reasonsOf } from '../../shared/status/findings.ts';
import { usageError } from '../flags/command.ts';
import { Switch } from '../flags/flags.ts';
import { defineRemoteCommand, producerFlag } from '../remote/command.ts';
import { countOnEveryNode } from '../remote/members.ts';
import { exitCodes, print, table, warn } from '../remote/output.ts';

const counts = ['waiting', 'sending', 'held', 'stuck', 'skipped'] as const;
const detailsShown = 5;
const pollMs = 250;

function indented(details: string[]): string[] {
  const more = details.length > detailsShown ? ['and more; --json lists them'] : [];
  return [...details.slice(0, detailsShown), ...more].map((detail) => `    ${detail}`);
}

/** By the node's clock, which may differ from this machine's. */
function agoIn({ now }: Status, time: string | null | undefined): string {
  return ago(time, now ? Date.parse(now) : undefined);
}

function overview(status: Status, findings: Finding[]): string[] {
  const { name, peers, producers, backlog, storedBytes, freeBytes, trash, lastSync } = status;
  const problems = findings.filter(({ level }) => level === 'problem').length;
  const nodes = peers.map((peer) => {
    const health = peer.healthy === null ? 'not called yet' : peer.healthy ? 'ok' : 'FAILING';
    return [
      peer.name,
      health,
      agoIn(status, peer.lastSeen),
      status.scoped ? '?' : atLeast(peer.backlog, status.countLimit),
      peer.filesMissing ?? '?',
      peer.url,
    ];
  });
  const sites = producers.map((site) => {
    const verdict = site.safeToWipe === 'yes' ? `yes, scanned ${agoIn(status, site.scannedAt)}` : site.safeToWipe;
    return [site.name, agoIn(status, site.lastSeen), ...counts.map((count) => site[count] ?? null), verdict];
  });
  const places = (status.places ?? []).map(({ target, role, bytes, freeBytes, encrypted, error }) => [
    role,
    error ? 'AWAY' : 'ok',
    formatSize(bytes),
    freeBytes === null ? '?' : formatSize(freeBytes),
    encrypted ? 'yes' : 'no',
    target,
  ]);
  const facts = [
    !status.scoped && `${formatSize(storedBytes)} stored`,
    trash?.files && `${counted(trash.files, 'file', limits.scrapeKeys)} (${formatSize(trash.bytes)}) in the trash`,
    `${formatSize(freeBytes)} free`,
    !status.scoped && `${counted(backlog, 'fragment', status.countLimit)} to pass on`,
    `last tick ${agoIn(status, lastSync)}`,
  ];
  const placeHeading = ['BLOBS', 'HEALTH', 'STORED', 'FREE', 'ENCRYPTED', 'TARGET'];
  const nodeHeading = ['PEER', 'HEALTH', 'SEEN', 'BACKLOG', 'FILES MISSING', 'URL'];
  const siteHeading = ['PRODUCER', 'SEEN', ...counts.map((count) => count.toUpperCase()), 'SAFE TO WIPE'];
  return [
    problems > 0 ? `Node ${name} sees ${counted(problems, 'problem')}.` : `Node ${name} sees nothing wrong.`,
    ...findings.flatMap(({ level, node, message, advice, details }) => [
      `  ${level === 'problem' ? 'PROBLEM' : 'note'}: ${message}${node === name ? '' : ` [from ${node}]`}`,
      ...indented(details),
      ...(advice && level === 'problem' ? [`    ${advice}`] : []),
    ]),
    '',
    facts.filter(Boolean).join(', '),
    ...(places.length > 0 ? ['', ...table([placeHeading, ...places], [2, 3])] : []),
    ...(nodes.length > 0 ? ['', ...table([nodeHeading, ...nodes], [3, 4])] : []),
    ...(sites.length > 0 ? ['', ...table([siteHeading, ...sites], [2, 3, 4, 5, 6])] : []),
  ];
}

function wipeVerdict(name: string, site: ProducerStatus | undefined, status: Status): string[] {
  const unknown = `It is unknown whether ${name} is safe to wipe`;
  if (!site) {
    const known = status.producers.map((producer) => producer.name).join(', ');
    return [`${unknown}: node ${status.name} has never heard of it${known && `, only of ${known}`}.`];
  }
  if (!site.reportedAt) return [`${unknown}: no watcher has reported under that name.`];
  const { safeToWipe, folders = [] } = site;
  const left = [
    ...counts.filter((count) => site[count]).map((count) => `${site[count]} ${count}`),
    site.error ?? [],
  ].flat();
  const doubt =
    folders.find((folder) => folder.safeToWipe === 'unknown')?.reason ?? 'there is no recent, complete scan';
  const leftOut = site.ignored ? ` It leaves out ${counted(site.ignored, 'name')} on purpose.` : '';
  const headline = {
    yes: `${name} is safe to wipe: its watcher's scan ${agoIn(status, site.scannedAt)} found nothing left to send.${leftOut}`,
    no: `${name} is NOT safe to wipe: ${left.join(', ')}.`,
    unknown: `${unknown}: ${doubt}. The last report came ${agoIn(status, site.reportedAt)}.`,
  };
  const places = folders.map((folder) => {
    const state = folder.reason ?? `nothing left, scanned ${agoIn(status, folder.scannedAt)}`;
    return `  ${placeOf(folder)}: ${state} (reported ${agoIn(status, folder.reportedAt)})`;
  });
  const gone = folders.length > 1 && folders.some((folder) => folder.safeToWipe === 'unknown');
  return [
    headline[safeToWipe],
    ...(safeToWipe === 'no' ? indented(reasonsOf(site)) : []),
    ...places,
    ...(gone ? ['If one of these folders is gone for good, add --forget.'] : []),
  ];
}

/** The status once a scan that began after this call has been reported, or at the end of a minute without one. */
async function afterNextScan(client: DropmeshClient, name: string, first: Status): Promise<Status> {
  const siteIn = ({ producers }: Status): ProducerStatus | undefined => producers.find((one) => one.name === name);
  const deadline = performance.now() + limits.reportStaleMs;
  let [status, since] = [first, first.now];
  for (let site = siteIn(first); site?.reportedAt && performance.now() < deadline; site = siteIn(status)) {
    // A node of the first release does not tell its clock, but the next report marks a later moment by it.
    if (site.reportedAt !== siteIn(first)?.reportedAt) since ??= site.reportedAt;
    const isNew = since && site.scannedAt && site.scannedAt >= since;
    if (
      site.safeToWipe === 'no' ||
      site.folders?.some(({ stopped }) => stopped) ||
      (isNew && site.safeToWipe === 'yes')
    )
      return status;
    await sleep(pollMs);
    status = await client.status();
  }
  return { ...status, producers: status.producers.map((site) => ({ ...site, safeToWipe: 'unknown' })) };
}

async function forgetFolders(client: DropmeshClient, producer: string): Promise<boolean> {
  const uploads = client.service(uploadsService);
  const { count, whole } = await countOnEveryNode(await client.status(), (node) =>
    uploads.forget({ producer }, { node }),
  );
  warn(`forgot ${counted(count, 'report')} of watchers that are not running, summed over the nodes`);
  return whole;
}

export const command = defineRemoteCommand({
  usage: 'status [--producer NAME]',
  about: 'Shows what is wrong anywhere in the mesh, and then the peers and producers of one node.',
  flags: {
    producer: { ...producerFlag.producer, help: "Answer whether this watcher's drop folder is safe to wipe" },
    fresh: { schema: Switch, help: 'With --producer: say yes only after a new scan, waiting up to a minute for it' },
    forget: { schema: Switch, help: 'With --producer: first forget its folders whose watcher is not running' },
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
  async run(client, { producer: name, fresh, forget, json }) {
    if (forget && name === undefined) throw usageError('--forget needs --producer');
    if (forget && name && !(await forgetFolders(client, name))) return exitCodes.failed;
    let status = await client.status();
    if (name === undefined) {
      if (!status.findings) warn(`node ${status.name} runs an older release, and speaks only for itself`);
      const { findings = findingsOf(status) } = status;
      const ok = findings.every(({ level }) => level === 'note');
      await print(json ? [JSON.stringify({ ok, ...status, findings })] : overview(status, findings));
      return ok ? exitCodes.done : exitCodes.failed;
    }
    if (fresh) status = await afterNextScan(client, name, status);
    const site = status.producers.find((producer) => producer.name === name);
    const safeToWipe = site?.safeToWipe ?? 'unknown';
    await print(json ? [JSON.stringify(site ?? { name, safeToWipe })] : wipeVerdict(name, site, status));
    return { yes: exitCodes.done, no: exitCodes.failed, unknown: exitCodes.unknown }[safeToWipe];
  },
});
