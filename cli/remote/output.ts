import { hasCode } from '../../shared/base/errors.ts';

export const exitCodes = { done: 0, failed: 1, usage: 2, unknown: 3, unreachable: 4, refused: 5, closedPipe: 141 };

export function exitCodeOf(error: unknown): number {
  if (hasCode(error, 'not_found', 'deleted')) return exitCodes.unknown;
  if (hasCode(error, 'unreachable', 'timeout', 'bad_reply', 'store_unavailable', 'store_format'))
    return exitCodes.unreachable;
  return hasCode(error, 'unauthorized', 'forbidden') ? exitCodes.refused : exitCodes.failed;
}

// What a terminal would obey, break a line at, or reorder the text around.
const unsafe = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Text from outside as one harmless line. The escapes are JSON's, so JSON stays valid. */
export function safe(text: string): string {
  return text.replace(unsafe, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Resolves with false if the reader has gone, as `head` does. Any other failure, such as a full disk, is thrown. */
export function write(data: string | Buffer): Promise<boolean> {
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (error) => {
      if (error && !hasCode(error, 'EPIPE', 'ERR_STREAM_DESTROYED')) reject(error);
      else resolve(!error);
    });
  });
}

export function print(lines: string[]): Promise<boolean> {
  return write(lines.map((line) => `${safe(line)}\n`).join(''));
}

export function warn(line: string): void {
  process.stderr.write(`dropmesh: ${safe(line)}\n`);
}

/** Lines up the rows' cells. Null is shown as a dash. */
export function table(rows: (string | number | null)[][], rightAligned: number[] = []): string[] {
  const cells = rows.map((row) => row.map((cell) => safe(String(cell ?? '-'))));
  const widthOf = (column: number): number => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0);
  const widths = cells[0]?.map((_, column) => widthOf(column)) ?? [];
  const pad = (cell: string, column: number): string => {
    if (column === widths.length - 1) return cell;
    return cell[rightAligned.includes(column) ? 'padStart' : 'padEnd'](widths[column] ?? 0);
  };
  return cells.map((row) => row.map(pad).join('  '));
}

/** One JSON array, written as its items come. */
export class JsonList {
  #started = false;

  add(item: unknown): Promise<boolean> {
    const separator = this.#started ? ',' : '[';
    this.#started = true;
    return write(`${separator}\n${safe(JSON.stringify(item))}`);
  }

  end(): Promise<boolean> {
    return write(this.#started ? '\n]\n' : '[]\n');
  }
}
