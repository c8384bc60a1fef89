import { limits } from './limits.ts';

/** How long to wait after this many failures in a row. */
export function backoffMs(
  failures: number,
  minMs: number = limits.backoffMinMs,
  maxMs: number = limits.backoffMaxMs,
): number {
  return Math.min(minMs * 2 ** (failures - 1), maxMs);
}
