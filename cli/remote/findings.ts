import ms from 'ms';
import type { Status } from '../../client/index.ts';
import { limits } from '../../shared/limits.ts';
import type { ProducerStatus } from '../../shared/protocol/status.ts';
import { formatSize } from '../../shared/values.ts';
import { counted } from './output.ts';

export interface Finding {
  /** A problem needs someone; a note is worth knowing, or mends itself. */
  level: 'problem' | 'note';
  message: string;
  details: string[];
}

function finding(isProblem: boolean, message: string, details: string[] = []): Finding {
  return { level: isProblem ? 'problem' : 'note', message, details };
}

export function ago(time: string | null): string {
  if (time === null) return 'never';
  const ageMs = Date.now() - Date.parse(time);
  return ageMs < 1000 ? 'just now' : `${ms(ageMs)} ago`;
}

function isStale(time: string): boolean {
  return Date.now() - Date.parse(time) > limits.reportStaleMs;
}

export function reasonsOf({ problems = [] }: ProducerStatus, state?: string): string[] {
  return problems
    .filter((problem) => problem.state === (state ?? problem.state))
    .map(({ filename, reason }) => `${filename}: ${reason}`);
}

function* ofMesh({
  name,
  peers,
  lastSync,
  backlog,
  filesShortOfCopies,
  freeBytes,
  full,
  warnings,
}: Status): Generator<Finding> {
  const down = peers.filter((peer) => peer.healthy === false);
  for (const peer of down) yield finding(true, `node ${peer.name} is failing: ${peer.lastError}`);
  const ticking = lastSync !== null && !isStale(lastSync);
  if (!ticking) {
    // A node that has only just started has had no need of a tick.
    const overdue = lastSync !== null || backlog > 0;
    yield finding(
      overdue,
      `node ${name} ${lastSync ? `had its last tick ${ago(lastSync)}` : 'has had no tick yet'}; is \`dropmesh tick\` running?`,
    );
  }
  // Every file is short of copies for a moment as it arrives.
  if (filesShortOfCopies > 0)
    yield finding(
      down.length > 0 || !ticking,
      `${counted(filesShortOfCopies, 'file')} on fewer than a majority of the nodes`,
    );
  if (full)
    yield finding(true, `node ${name} refuses fragments: ${formatSize(freeBytes)} free is below its --min-free`);
  else if (freeBytes < limits.lowSpaceBytes) yield finding(true, `node ${name} has only ${formatSize(freeBytes)} free`);
  for (const warning of warnings) yield finding(true, warning);
}

function* ofFiles({ damaged, conflicts, idleUploads, refill }: Status): Generator<Finding> {
  const lists = [
    [damaged, 'damaged on this node, until a peer supplies a good copy'],
    [conflicts, 'with other bytes on another node'],
    [idleUploads, 'left half sent; repeat the upload, or drop it with `dropmesh rm ID`'],
  ] as const;
  for (const [files, meaning] of lists) {
    if (files.length === 0) continue;
    const count = `${files.length >= limits.listedProblems ? 'at least ' : ''}${counted(files.length, 'file')}`;
    yield finding(
      true,
      `${count} ${meaning}`,
      files.map(({ id, producer, filename }) => `${id} ${producer} ${filename}`),
    );
  }
  const arriving = refill.filesLeft - damaged.length - idleUploads.length;
  if (arriving > 0) yield finding(false, `${counted(arriving, 'file')} not yet whole on this node`);
}

function* ofProducer(producer: ProducerStatus): Generator<Finding> {
  const { name, reportedAt, error, waiting = 0, sending = 0, stuck = 0, skipped = 0 } = producer;
  if (error) yield finding(true, `watcher ${name}: ${error}`);
  if (stuck > 0)
    yield finding(true, `watcher ${name} has ${counted(stuck, 'stuck file')}`, reasonsOf(producer, 'stuck'));
  if (skipped > 0)
    yield finding(false, `watcher ${name} skips ${counted(skipped, 'file')}`, reasonsOf(producer, 'skipped'));
  if (!reportedAt || !isStale(reportedAt)) return;
  // Silence alone may be a finished `watch --once`, or a site that was closed.
  const unsent = waiting + sending;
  const left = unsent > 0 ? `, with ${counted(unsent, 'file')} unsent` : '';
  yield finding(unsent > 0, `watcher ${name} last reported ${ago(reportedAt)}${left}`);
}

function* ofOutbox({ outbox }: Status): Generator<Finding> {
  for (const { target, waiting, parked, lastError } of outbox) {
    if (parked > 0) yield finding(true, `${counted(parked, 'message')} for ${target} parked; see \`dropmesh outbox\``);
    if (waiting > 0 && lastError)
      yield finding(false, `${counted(waiting, 'message')} waiting for ${target}: ${lastError}`);
  }
}

/** What a status means, the problems first. */
export function findingsOf(status: Status): Finding[] {
  const all = [
    ...ofMesh(status),
    ...ofFiles(status),
    ...ofOutbox(status),
    ...status.producers.flatMap((one) => [...ofProducer(one)]),
  ];
  return all.sort((a, b) => Number(a.level === 'note') - Number(b.level === 'note'));
}
