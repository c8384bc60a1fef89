import { limits } from '../shared/base/limits.ts';
import type { Problem, Report } from '../shared/protocol/uploads-service.ts';
import type { Scene } from './plan.ts';
import { runOf } from './scan/runs.ts';

/** The skipped entries in runs whose marker is there, which cannot leave before them. */
function blockingEntries({ inventory, ledger, options: { marker } }: Scene): string[] {
  const isWaiting = (name: string): boolean => inventory.files.has(name) && !ledger.inFolder.get(name)?.record.receipt;
  return [...inventory.skipped]
    .filter(
      ([filename]) =>
        marker !== undefined && runOf(filename) !== undefined && isWaiting(`${runOf(filename)}/${marker}`),
    )
    .slice(0, limits.listedProblems)
    .map(([filename, reason]) => `${filename}: ${reason}`);
}

/** Counts every file once, and lists the first few that have a reason, the stuck ones first. */
export function reportOf(scene: Scene, error: string | undefined): Report {
  const { inventory, ledger, options, kept } = scene;
  const counts = { waiting: 0, sending: 0, held: 0, kept: 0, stuck: 0, skipped: inventory.skipped.size };
  const listed: Record<Problem['state'], Problem[]> = { stuck: [], skipped: [], waiting: [] };
  const list = (filename: string, state: Problem['state'], reason: string): void => {
    if (listed[state].length < limits.listedProblems) listed[state].push({ filename, state, reason });
  };
  for (const drop of ledger.drops) {
    const { record, doubt, moved } = drop;
    const problem = doubt ? ({ state: 'stuck', reason: doubt } as const) : drop.problem;
    const done = options.keep && !moved ? 'kept' : 'held';
    counts[problem?.state ?? (record.receipt ? done : 'sending')]++;
    if (problem) list(record.filename, problem.state, problem.reason);
  }
  for (const [filename, { reason }] of inventory.files) {
    if (ledger.inFolder.has(filename)) continue;
    counts.waiting++;
    list(filename, 'waiting', reason ?? 'it has not been quiet for long enough');
  }
  for (const [filename, reason] of inventory.skipped) list(filename, 'skipped', reason);
  const scannedAt = Math.min(
    inventory.scannedAt ?? -Infinity,
    kept.isNeeded ? (kept.checkedAt ?? -Infinity) : Infinity,
  );
  return {
    ...counts,
    scanAgeMs: scannedAt === -Infinity || error ? null : Math.round(performance.now() - scannedAt),
    error: error ?? null,
    problems: [...listed.stuck, ...listed.skipped, ...listed.waiting].slice(0, limits.listedProblems),
    blocking: blockingEntries(scene),
  };
}
