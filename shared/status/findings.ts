import { limits } from '../base/limits.ts';
import { ago, counted } from '../base/text.ts';
import { formatSize } from '../base/values.ts';
import type { FileMention, Finding, FolderStatus, ProducerStatus, Status } from '../protocol/status.ts';

// The one place that says what a node's status means. The command line, the console and the alerts only show it.

type Found = Omit<Finding, 'node' | 'level' | 'subject' | 'details'> & Partial<Finding> & { problem: boolean };

/** A watcher that left nothing behind and has been silent this long is taken to be retired. */
const retiredMs = 24 * 3_600_000;

function* ofNode(status: Status, now: number): Generator<Found> {
  const { name, peers, lastSync, backlog, filesShortOfCopies: short, freeBytes, full, warnings } = status;
  const down = peers.filter((peer) => peer.healthy === false);
  for (const { name: subject, lastError } of down)
    yield {
      kind: 'peer',
      subject,
      problem: true,
      message: `node ${subject} is failing: ${lastError}`,
      advice: 'Start it, or mend the way to it. It then catches up by itself.',
    };
  // A tick that waits out a hanging peer ends late.
  const ticking = lastSync !== null && now - Date.parse(lastSync) < limits.tickingMs + limits.requestMs;
  if (!ticking) {
    yield {
      kind: 'ticks',
      // A node that has only just started has had no need of a tick.
      problem: lastSync !== null || backlog > 0,
      message: `node ${name} ${lastSync ? `had its last tick ${ago(lastSync, now)}` : 'has had no tick yet'}`,
      advice: 'Copies and repairs wait until `dropmesh tick` calls it.',
    };
  }
  if (short > 0) {
    const message = `${counted(short, 'file', status.countLimit)} on fewer than a majority of the nodes, as node ${name} counts`;
    // Every file is short of copies for a moment as it arrives.
    yield { kind: 'copies', problem: down.length > 0 || !ticking, message, advice: `Keep the store of node ${name}.` };
  }
  if (full || freeBytes < limits.lowSpaceBytes) {
    const free = `${formatSize(freeBytes)} free`;
    const message = `node ${name} ${full ? `refuses fragments: ${free} is below its --min-free` : `has only ${free}`}`;
    const folder = status.places?.find((place) => place.role === 'hot' && place.freeBytes === freeBytes)?.target;
    const advice = folder
      ? `Make room in ${folder}, or delete files.`
      : 'Add disk, or delete files and compact its store.';
    yield { kind: 'space', problem: true, message, advice };
  }
  const advice = 'Compare its --name, --peers and --join with `dropmesh peers`. Replace a store that was cloned.';
  for (const message of warnings) yield { kind: 'setup', subject: message, problem: true, message, advice };
}

function* ofPlaces({ name, places = [], leftInMongo, lostBytes, minFreeBytes = 0, behind }: Status): Generator<Found> {
  const move = `On node ${name}, run \`dropmesh task start move-blobs\`.`;
  if (leftInMongo)
    yield {
      kind: 'blobs-left',
      problem: false,
      message: `node ${name} still has large bytes in MongoDB`,
      advice: move,
    };
  if (lostBytes) {
    const message = `node ${name} has yet to fetch the bytes of a blob store that was lost`;
    yield { kind: 'blobs-lost', problem: true, message, advice: `${move} Keep the other nodes until it is done.` };
  }
  for (const { target, role, error, bytes, freeBytes, unknownBlobs, otherStores } of places) {
    const subject = `${name} ${target}`;
    if (error) {
      const advice =
        'Nothing is taken for lost. Bring it back; if it is gone for good, see `lost` of the task move-blobs.';
      yield { kind: 'blobs-away', subject, problem: true, message: `node ${name}: ${error}`, advice };
    }
    if (role === 'earlier') {
      const message = `node ${name} still has ${formatSize(bytes)} in ${target}`;
      yield { kind: 'blobs-left', subject, problem: false, message, advice: move };
    }
    if (role === 'cold' && freeBytes !== null && freeBytes < minFreeBytes) {
      const message = `node ${name} moves nothing to ${target}: ${formatSize(freeBytes)} free is below its --min-free`;
      yield { kind: 'space', subject, problem: true, message, advice: 'Make room there.' };
    }
    if (unknownBlobs > 0 && !behind) {
      const message = `${target} has ${counted(unknownBlobs, 'blob')} of files that node ${name} has no record of`;
      const advice = 'Was its MongoDB restored from an older backup? They are kept, and may be the only copies.';
      yield { kind: 'blobs-unknown', subject, problem: true, message, advice };
    }
    for (const { storeId, node } of otherStores) {
      const isOurs = node === name;
      const whose = isOurs ? 'an earlier store of that node' : node ? `node ${node}` : 'another store';
      yield {
        kind: 'blobs-shared',
        subject: `${subject} ${storeId}`,
        problem: !isOurs,
        message: `${target} of node ${name} also has the bytes of ${whose}, in ${storeId}`,
        advice: isOurs
          ? 'They are never cleaned. Remove that subfolder once the node has all its files again.'
          : 'Copies in one place are not independent. Give each node its own.',
      };
    }
  }
}

export type FileFault = 'damaged' | 'conflict' | 'idle';

export function aboutFiles(
  kind: FileFault,
  node: string,
  listed: FileMention[],
): Pick<Finding, 'message' | 'advice' | 'details' | 'files'> {
  const [meaning, advice] = {
    damaged: [
      `damaged on node ${node}`,
      'Repair needs a node that has an intact copy, or the blobs from a backup and then a scrub.',
    ],
    conflict: [`on node ${node} with other bytes on another node`, 'Store the right one anew, and delete this id.'],
    idle: [`left half sent on node ${node}`, 'Repeat the upload, or drop it with `dropmesh rm ID`.'],
  }[kind];
  const files = listed.map(({ id, producer, filename }) => ({ id, producer, filename }));
  const count = `${files.length >= limits.listedProblems ? 'at least ' : ''}${counted(files.length, 'file')}`;
  const details = files.map(({ id, producer, filename }) => `${id} ${producer} ${filename}`);
  return { message: `${count} ${meaning}`, advice, details, files };
}

function* ofFiles({ name, peers, behind, damaged, conflicts, idleUploads, refill }: Status): Generator<Found> {
  const { filesLeft, filesMissing = 0, overdue = false } = refill;
  const advice = 'Ticks fill it. Keep the other nodes running until they have.';
  if (filesMissing > 0) {
    const message = `node ${name} is behind: it lacks ${counted(filesMissing, 'file')} that its peers hold`;
    yield { kind: 'behind', problem: overdue || behind?.cause === 'new', message, advice };
  } else if (behind?.cause === 'new' && peers.some(({ protocol }) => protocol)) {
    yield { kind: 'behind', problem: true, message: behind.message, advice };
  }
  for (const [kind, listed] of Object.entries({ damaged, conflict: conflicts, idle: idleUploads }))
    if (listed.length > 0) yield { kind, problem: true, ...aboutFiles(kind as FileFault, name, listed) };
  const arriving = filesLeft - filesMissing - damaged.length - idleUploads.length;
  if (arriving > 0)
    yield {
      kind: 'arriving',
      problem: false,
      message: `${counted(arriving, 'file')} not yet whole on node ${name}`,
      advice: 'That is usual while files are sent.',
    };
}

function* ofOutbox({ name, outbox, parked: messages }: Status, now: number): Generator<Found> {
  for (const { target, waiting, parked, lastError, waitingSince } of outbox) {
    const subject = `${name} ${target}`;
    if (parked > 0) {
      yield {
        kind: 'parked',
        subject,
        problem: true,
        message: `${counted(parked, 'message')} for ${target} parked on node ${name}`,
        advice: 'Mend the cause, then run `dropmesh outbox retry`.',
        details: messages
          .filter((one) => one.target === target)
          .map(({ topic, filename, lastError }) => `${topic}${filename ? ` of ${filename}` : ''}: ${lastError}`),
      };
    }
    if (waiting === 0 || !lastError) continue;
    // A node of the first release does not say for how long.
    const problem = !waitingSince || now - Date.parse(waitingSince) > limits.overdueMs;
    const message = `${counted(waiting, 'message')} waiting for ${target} on node ${name}: ${lastError}`;
    yield { kind: 'undelivered', subject, problem, message, advice: 'They go out once the target takes them.' };
  }
}

function* ofTasks({ name, troubledTasks = [] }: Status): Generator<Found> {
  for (const { id, type, state, failed, error } of troubledTasks) {
    const what =
      state === 'done' || error === null
        ? `has ${counted(failed, 'failed item')}`
        : `${state === 'failed' ? 'has failed' : 'waits'}: ${error}`;
    const cure =
      state === 'running' ? 'it goes on once the cause is gone' : 'then retry it, or cancel it to dismiss this';
    const advice = `On that node, see \`dropmesh task status ${id}\`; ${cure}.`;
    yield {
      kind: 'task',
      subject: `${name} ${id}`,
      problem: true,
      message: `task ${id} (${type}) on node ${name} ${what}`,
      advice,
    };
  }
}

type Folder = Partial<Omit<FolderStatus, 'reportedAt'>> & Pick<ProducerStatus, 'reportedAt'>;

export function reasonsOf({ problems = [] }: Folder, state?: string): string[] {
  return problems
    .filter((problem) => problem.state === (state ?? problem.state))
    .map(({ filename, reason }) => `${filename}: ${reason}`);
}

export function placeOf({ host, path }: Folder): string {
  return host ? `${host}:${path}` : 'a watcher of an older release';
}

function* ofFolder(watcher: string, folder: Folder, now: number): Generator<Found> {
  const { reportedAt, stopped, error, waiting = 0, sending = 0, stuck = 0, skipped = 0, blocking = [] } = folder;
  if (error) {
    const advice = 'Mend that on its machine. It keeps the originals.';
    yield { kind: 'watcher-error', problem: true, message: `${watcher}: ${error}`, advice };
  }
  if (stuck > 0) {
    const [message, details] = [`${watcher} has ${counted(stuck, 'stuck file')}`, reasonsOf(folder, 'stuck')];
    yield {
      kind: 'watcher-stuck',
      problem: true,
      message,
      advice: 'Mend the cause. It keeps the originals, and tries again.',
      details,
    };
  }
  if (blocking.length > 0) {
    const message = `${watcher} cannot finish a run: ${blocking[0]}`;
    const advice = 'Rename or remove what it skips, or correct its flags.';
    yield { kind: 'watcher-run', problem: true, message, advice, details: blocking };
  }
  if (skipped > 0) {
    const message = `${watcher} skips ${counted(skipped, 'file')}`;
    const advice = 'They stay in its folder, and are not stored.';
    yield { kind: 'watcher-skips', problem: false, message, advice, details: reasonsOf(folder, 'skipped') };
  }
  // Silence alone may be a finished `watch --once`, or a site that was closed.
  const [unsent, silentMs] = [waiting + sending, reportedAt ? now - Date.parse(reportedAt) : 0];
  if ((!stopped && silentMs <= limits.reportStaleMs) || (unsent === 0 && silentMs > retiredMs)) return;
  const left = unsent > 0 ? `, with ${counted(unsent, 'file')} unsent` : '';
  const message = `${watcher} ${stopped ? 'stopped' : 'last reported'} ${ago(reportedAt, now)}${left}`;
  yield { kind: 'watcher-silent', problem: unsent > 0, message, advice: 'Start it, if its folder is still in use.' };
}

function* ofProducer(producer: ProducerStatus, now: number): Generator<Found> {
  const { name: subject, folders = [producer] } = producer;
  if (folders.length > 1) {
    const advice = 'Give each a name of its own. `dropmesh status --producer NAME --forget` drops those that are gone.';
    const message = `${folders.length} folders report as ${subject}`;
    yield { kind: 'watcher-twins', subject, problem: false, message, advice, details: folders.map(placeOf) };
  }
  for (const folder of folders) {
    const watcher = `watcher ${subject}${folders.length > 1 ? ` (${placeOf(folder)})` : ''}`;
    for (const found of ofFolder(watcher, folder, now)) yield { ...found, subject };
  }
}

export function problemsFirst(findings: Finding[]): Finding[] {
  return findings.toSorted((a, b) => Number(a.level === 'note') - Number(b.level === 'note'));
}

/** What one node's own status means. */
export function findingsOf(status: Status): Finding[] {
  const now = status.now ? Date.parse(status.now) : Date.now();
  const all = [
    ...ofNode(status, now),
    ...ofPlaces(status),
    ...ofFiles(status),
    ...ofOutbox(status, now),
    ...ofTasks(status),
    ...status.producers.flatMap((producer) => [...ofProducer(producer, now)]),
  ];
  const node = status.name;
  return problemsFirst(
    all.map(({ problem, ...found }) => ({
      level: problem ? 'problem' : 'note',
      subject: node,
      node,
      details: [],
      ...found,
    })),
  );
}
