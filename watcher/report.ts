import { limits } from '../shared/base/limits.ts';
import type { Problem, Report } from '../shared/protocol/uploads-service.ts';
import type { Context } from './context.ts';
import type { KeptCheck } from './release/kept.ts';
import { runOf } from './scan/runs.ts';

/** The skipped entries in runs whose marker is there, which cannot leave before them. */
function blockingEntries({ inventory, state, options: { marker } }: Context): string[] {
  if (marker === undefined) return [];
  const isWaiting = (name: string): boolean => inventory.files.has(name) && !state.inFolder.get(name)?.record.receipt;
  return [...inventory.skipped]
    .filter(([filename]) => runOf(filename) !== undefined && isWaiting(`${runOf(filename)}/${marker}`))
    .slice(0, limits.listedProblems)
    .map(([filename, reason]) => `${filename}: ${reason}`);
}

/** Counts every file once, and lists the first few that have a reason, the stuck ones first. */
export function reportOf(context: Context, kept: KeptCheck): Report {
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
    scanAgeMs: scannedAt === -Infinity || error ? null : Math.round(performance.now() - scannedAt),
    error: error ?? null,
    problems: [...listed.stuck, ...listed.skipped, ...listed.waiting].slice(0, limits.listedProblems),
    blocking: blockingEntries(context),
  };
}
