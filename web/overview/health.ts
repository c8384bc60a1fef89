import { limits } from '../../shared/limits.ts';
import type { Producer, Status } from '../api.ts';
import { ageMs } from '../format.ts';

/** Without ticks no peer is called, so what the node knows of their health goes stale too. */
export function isSyncing({ lastSync, now }: Status): boolean {
  // A tick that waits out a hanging peer ends late.
  return lastSync !== null && ageMs(lastSync, now) < limits.tickingMs + limits.requestMs;
}

export function isSilent({ reportedAt }: Producer, now: number): boolean {
  return reportedAt !== null && ageMs(reportedAt, now) > limits.reportStaleMs;
}

export function unsent({ waiting = 0, sending = 0, stuck = 0 }: Producer): number {
  return waiting + sending + stuck;
}
