import { limits } from './limits.ts';

/** How long to wait after this many failures in a row. */
export function backoffMs(failures: number): number {
  return Math.min(limits.backoffMinMs * 2 ** (failures - 1), limits.backoffMaxMs);
}
