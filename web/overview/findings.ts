import type { Peer, Producer, Status } from '../api.ts';
import { linkTo } from '../files/filter.ts';
import { ageMs, counted, formatAge, formatSize } from '../format.ts';
import { isSilent, isSyncing, unsent } from './health.ts';

/** Something that is wrong. `bad` needs a person; `warn` may pass by itself. */
export interface Finding {
  tone: 'bad' | 'warn';
  title: string;
  detail: string;
  examples?: { text: string; href?: string }[];
}

const shownExamples = 3;
/** A watcher that left nothing behind and has been silent this long is taken to be retired. */
const retiredMs = 24 * 3_600_000;

function* ofNode(status: Status): Generator<Finding> {
  const { name, full, freeBytes, lastSync, now, warnings } = status;
  if (full) {
    const detail = `It has ${formatSize(freeBytes)} free and refuses new fragments. Add disk or delete files.`;
    yield { tone: 'bad', title: `Node ${name} is full`, detail };
  }
  if (!isSyncing(status)) {
    const detail = `Last sync: ${formatAge(lastSync, now)}. Copies and repairs wait until “dropmesh tick” calls it.`;
    yield { tone: lastSync ? 'bad' : 'warn', title: `Node ${name} is not syncing`, detail };
  }
  for (const detail of warnings) yield { tone: 'bad', title: 'The mesh is misconfigured', detail };
}

function* ofPeer({ name, healthy, lastSeen, lastError, backlog }: Peer, now: number): Generator<Finding> {
  if (healthy !== false) return;
  const owed = backlog > 0 ? ` It is owed ${counted(backlog, 'fragment')}.` : '';
  const detail = `Last good answer: ${formatAge(lastSeen, now)}.${owed}`;
  yield { tone: 'bad', title: `Node ${name} is failing`, detail, examples: lastError ? [{ text: lastError }] : [] };
}

function* ofProducer(producer: Producer, now: number): Generator<Finding> {
  const { name, error, stuck = 0, problems = [], reportedAt } = producer;
  if (error) yield { tone: 'bad', title: `Producer ${name} reports an error`, detail: error };
  if (stuck > 0) {
    const examples = problems
      .filter(({ state }) => state === 'stuck')
      .slice(0, shownExamples)
      .map(({ filename, reason }) => ({ text: `${filename}: ${reason}` }));
    const title = `${counted(stuck, 'file')} stuck at ${name}`;
    yield { tone: 'bad', title, detail: 'The watcher keeps the originals.', examples };
  }
  const left = unsent(producer);
  if (reportedAt && isSilent(producer, now) && (left > 0 || ageMs(reportedAt, now) < retiredMs)) {
    const detail = `Its last report, ${formatAge(reportedAt, now)}, showed ${counted(left, 'unsent file')}.`;
    yield { tone: left > 0 ? 'bad' : 'warn', title: `Producer ${name} is silent`, detail };
  }
}

function* ofFiles(status: Status): Generator<Finding> {
  const { damaged, conflicts, idleUploads, filesShortOfCopies: short } = status;
  const lists = [
    [damaged, 'bad', 'damaged file', 'receiving', 'Repair needs a node that has an intact copy.'],
    [conflicts, 'bad', 'conflicting file', 'complete', 'Another node holds other bytes under the same id.'],
    [idleUploads, 'warn', 'idle upload', 'receiving', 'Nothing more is arriving. Check the producer.'],
  ] as const;
  for (const [files, tone, noun, state, detail] of lists) {
    const examples = files
      .slice(0, shownExamples)
      .map(({ producer, filename }) => ({ text: filename, href: linkTo({ producer, filename, state }) }));
    if (files.length > 0) yield { tone, title: counted(files.length, noun), detail, examples };
  }
  if (short > 0) {
    const detail = 'Fewer than a majority of the nodes are known to have a copy.';
    yield { tone: 'warn', title: `${counted(short, 'file')} short of copies`, detail };
  }
}

function* ofOutbox({ outbox, parked }: Status): Generator<Finding> {
  for (const { target, parked: count } of outbox.filter((line) => line.parked > 0)) {
    const examples = parked
      .filter((message) => message.target === target)
      .slice(0, shownExamples)
      .map(({ topic, lastError }) => ({ text: `${topic}: ${lastError}` }));
    const detail = 'They were refused again and again. Mend the cause, then run “dropmesh outbox retry”.';
    yield { tone: 'bad', title: `${counted(count, 'message')} for ${target} parked`, detail, examples };
  }
}

/** The worst first. */
export function findingsOf(status: Status): Finding[] {
  const { peers, producers, now } = status;
  return [
    ...ofNode(status),
    ...peers.flatMap((peer) => [...ofPeer(peer, now)]),
    ...ofFiles(status),
    ...ofOutbox(status),
    ...producers.flatMap((producer) => [...ofProducer(producer, now)]),
  ].sort((a, b) => Number(b.tone === 'bad') - Number(a.tone === 'bad'));
}
