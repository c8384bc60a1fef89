import { hasCode } from '../../shared/base/errors.ts';

export const exitCodes = { done: 0, failed: 1, usage: 2, unknown: 3, unreachable: 4, refused: 5, closedPipe: 141 };

export function exitCodeOf(error: unknown): number {
  if (hasCode(error, 'not_found', 'deleted')) return exitCodes.unknown;
  if (hasCode(error, 'unreachable', 'timeout', 'bad_reply', 'store_unavailable', 'store_format'))
    return exitCodes.unreachable;
  return hasCode(error, 'unauthorized', 'forbidden') ? exitCodes.refused : exitCodes.failed;
}
