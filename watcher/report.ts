import { limits } from '../shared/limits.ts';
import type { Problem, Report } from '../shared/protocol/uploads-service.ts';
import type { Scene } from './plan.ts';

/** Counts every file once, and lists the first few that have a reason, the stuck ones first. */
export function reportOf({ inventory, ledger, options }: Scene, error: string | undefined): Report {
  const counts = { waiting: 0, sending: 0, held: 0, kept: 0, stuck: 0, skipped: inventory.skipped.size };
  const listed: Record<Problem['state'], Problem[]> = { stuck: [], skipped: [], waiting: [] };
  const list = (filename: string, state: Problem['state'], reason: string): void => {
    if (listed[state].length < limits.listedProblems) listed[state].push({ filename, state, reason });
  };
  for (const { record, problem, moved } of ledger.drops) {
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
  const { scannedAt } = inventory;
  return {
    ...counts,
    scanAgeMs: scannedAt === undefined || error ? null : Math.round(performance.now() - scannedAt),
    error: error ?? null,
    problems: [...listed.stuck, ...listed.skipped, ...listed.waiting].slice(0, limits.listedProblems),
  };
}
