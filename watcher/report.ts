import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { limits } from '../shared/base/limits.ts';
import type { Problem, Report, Starts } from '../shared/protocol/uploads-service.ts';
import type { Context } from './context.ts';
import type { KeptCheck } from './release/kept.ts';
import { temporaryReason } from './scan/inventory.ts';
import { asFailure } from './send/nodes.ts';
import type { RunCloser } from './send/run-closer.ts';

/** What keeps runs from being finished until somebody helps: skipped entries in them, and markers in the wrong place. */
function blockingEntries({ inventory, state, options: { markers } }: Context): string[] {
  if (!markers) return [];
  const unsent = [...inventory.files.keys()].filter((name) => !state.inFolder.get(name)?.record.receipt);
  const { marked, misplaced } = markers.survey(unsent);
  const closed = markers.survey(inventory.files.keys()).marked;
  const skipped = [...inventory.skipped].filter(
    ([name, reason]) => marked.has(markers.runOf(name) ?? '') || (markers.isMarker(name) && reason !== temporaryReason),
  );
  return [
    ...skipped.map(([filename, reason]) => `${filename}: ${reason}`),
    ...new Set([...misplaced].flatMap(([run, reason]) => (closed.has(run) ? [] : reason))),
  ];
}

/** Counts every file once, and lists the first few that have a reason, the stuck ones first. */
export function reportOf(context: Context, kept: KeptCheck, runs: RunCloser): Report {
  const { inventory, state, options } = context;
  const error = context.stateFolder.fault;
  const counts = { waiting: 0, sending: 0, held: 0, kept: 0, stuck: 0, skipped: inventory.skipped.size };
  const listed: Record<Problem['state'], Problem[]> = { stuck: [], skipped: [], waiting: [] };
  const list = (filename: string, kind: Problem['state'], reason: string): void => {
    if (listed[kind].length < limits.listedProblems) listed[kind].push({ filename, state: kind, reason });
  };
  for (const drop of state.drops) {
    const { record, keptProblem } = drop;
    const problem = keptProblem ? ({ state: 'stuck', reason: keptProblem } as const) : drop.problem;
    const done = drop.isKept(options) ? 'kept' : 'held';
    counts[problem?.state ?? (record.receipt ? done : 'sending')]++;
    if (problem) list(record.filename, problem.state, problem.reason);
  }
  for (const [filename, { reason }] of inventory.files) {
    if (state.inFolder.has(filename)) continue;
    counts.waiting++;
    list(filename, 'waiting', reason ?? 'it has not been quiet for long enough');
  }
  for (const [filename, reason] of inventory.skipped) list(filename, 'skipped', reason);
  const checkedAt = kept.isNeeded ? kept.checkedAt : Infinity;
  const scannedAt = Math.min(inventory.scannedAt ?? -Infinity, checkedAt ?? -Infinity);
  return {
    ...counts,
    ignored: inventory.ignored,
    scanAgeMs: scannedAt === -Infinity || error ? null : Math.round(performance.now() - scannedAt),
    error: error ?? null,
    problems: [...listed.stuck, ...listed.skipped, ...listed.waiting].slice(0, limits.listedProblems),
    blocking: [...blockingEntries(context), ...runs.refusals()].slice(0, limits.listedProblems),
  };
}

/** Gives the watcher's report to its log and to every node. */
export class ReportSender {
  readonly #context: Context;
  readonly #start = { id: randomUUID(), at: performance.now() };
  #logged = new Set<string>();
  #saved: Starts[number] | undefined;
  #sent = { text: '', at: Number.NEGATIVE_INFINITY, revision: 0 };

  constructor(context: Context) {
    this.#context = context;
  }

  /** A report that a node misses is made up for by the next. */
  async send(latest: Report, stopped: boolean): Promise<void> {
    const { nodes, state, stateFolder, uploads, options } = this.#context;
    const { producer, protocol, once } = options;
    // Once scanning ends, new files would go unseen. A null scan age tells that to a node of any release.
    const report = { ...latest, ...((stopped || once) && { scanAgeMs: null }) };
    this.#logNews(report);
    // The Java system's consumers have no such routes.
    if (protocol === 'hex') return;

    const text = JSON.stringify({ ...report, scanAgeMs: report.scanAgeMs === null, stopped });
    const at = performance.now();
    if (text === this.#sent.text && at - this.#sent.at < limits.reportEveryMs) return;
    const revision = this.#sent.revision + Number(text !== this.#sent.text);
    this.#sent = { text, at, revision };
    const uptimeMs = Math.round(at - this.#start.at);
    const startId = this.#start.id;
    const after = state.noteReport(startId, revision);
    const isSaved = await state.sync();
    // The nodes date the scan by this age, and a slow disk must not make it look newer.
    if (report.scanAgeMs !== null) report.scanAgeMs += Math.ceil(performance.now() - at);
    if (isSaved) this.#saved = [startId, revision];
    const lastSaved = isSaved ? undefined : (this.#saved ?? after[0]);
    const from = { host: hostname(), path: stateFolder.root, startId, revision, lastSaved, uptimeMs, stopped };
    // The watcher's own signal has aborted by the time of its last report.
    const call = { timeoutMs: limits.probeMs, ...(stopped && { signal: undefined }) };
    const tell = async (url: string): Promise<void> => {
      const failure = await uploads(url).report({ producer, report, from, after }, call).catch(asFailure);
      // No report follows the last, and without it the node would go on saying yes. A lost connection is quick to replace.
      if (stopped && failure?.code === 'unreachable')
        await uploads(url).report({ producer, report, from, after }, call).catch(asFailure);
    };
    await Promise.all(nodes.urls.map(tell));
  }

  /** Each problem is logged when it first shows, not for as long as it lasts. */
  #logNews({ error, problems, blocking = [] }: Report): void {
    const { log } = this.#context;
    const current = new Set<string>();
    const isNew = (text: string): boolean => current.add(text) && !this.#logged.has(text);
    if (error && isNew(error)) log.error(error);
    for (const { filename, state, reason } of problems) {
      if (isNew(`${filename}\0${reason}`))
        log[state === 'waiting' ? 'debug' : 'warn']({ filename }, `${state}: ${reason}`);
    }
    for (const cause of blocking) if (isNew(cause)) log.warn(`a run cannot finish: ${cause}`);
    this.#logged = current;
  }
}
