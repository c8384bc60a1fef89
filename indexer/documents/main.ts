import { Worker } from 'node:worker_threads';
import { messageOf } from '../../shared/base/errors.ts';
import type { Content } from '../../shared/search/search-index.ts';
import type { Request } from './reader.ts';

// The process that reads documents for an indexer. Its argument is the memory that it may use.

// A thread, since a reading may never return to the event loop. A limit on the heap would not count buffers.
const guard = `setInterval(() => {
  if (process.memoryUsage.rss() > ${Number(process.argv[2])} || process.ppid !== ${process.ppid})
    process.kill(process.pid, 'SIGKILL');
}, 50);`;
new Worker(guard, { eval: true }).unref();

async function read({ kind, bytes, maxChars, stopAt }: Request & { stopAt: number }): Promise<Content> {
  let [text, endsInSpace, isLate] = ['', true, false];
  const add = (piece: string): boolean => {
    // A sheet may have millions of empty cells.
    if (piece !== ' ' || !endsInSpace) text += piece;
    endsInSpace = piece === ' ';
    isLate = Date.now() > stopAt;
    return text.length <= maxChars && !isLate;
  };
  const reader = kind === 'pdf' ? (await import('./pdf.ts')).readPdf : (await import('./office.ts')).readOffice;
  try {
    await reader(bytes, add);
  } catch (error) {
    if ((error as Error).name === 'PasswordException') return { textMissing: 'it needs a password' };
    if (text.trim()) return { text, textCut: true };
    return { textMissing: `it is damaged (${messageOf(error).slice(0, 200).replace(/\.$/, '')})` };
  }
  if (text.trim()) return { text: text.slice(0, maxChars + 1), textCut: isLate };
  if (isLate) return { textMissing: 'reading it takes too long' };
  return { textMissing: kind === 'pdf' ? 'it has none; a scan needs OCR first' : 'it has none' };
}

process.on('message', async (request: Parameters<typeof read>[0]) => process.send?.(await read(request)));
