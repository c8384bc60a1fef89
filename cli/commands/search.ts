import * as v from 'valibot';
import type { SearchPage } from '../../client/index.ts';
import { limits } from '../../shared/base/limits.ts';
import { pagesOf } from '../../shared/base/paging.ts';
import { digits } from '../../shared/base/values.ts';
import type { Snippet } from '../../shared/protocol/listings.ts';
import { piecesOf, remarkOn } from '../../shared/search/snippets.ts';
import { usageError } from '../flags/command.ts';
import { defineRemoteCommand, producerFlag } from '../remote/command.ts';
import { exitCodes, JsonList, safe, warn, write } from '../remote/output.ts';

function lineOf(snippet: Snippet): string {
  const [open, close] = process.stdout.isTTY && process.stdout.hasColors() ? ['\x1b[1m', '\x1b[22m'] : ['[', ']'];
  const pieces = piecesOf(snippet).map(safe);
  return `    ${pieces.map((piece, i) => (i % 2 === 1 ? open + piece + close : piece)).join('')}\n`;
}

function textOf(file: SearchPage['files'][number]): string {
  const remark = remarkOn(file);
  const lines = [...file.snippets.map(lineOf), remark ? `    (${safe(remark)})\n` : ''];
  return `${file.id}  ${safe(file.producer)}  ${safe(file.filename)}\n${lines.join('')}`;
}

export const command = defineRemoteCommand({
  usage: 'search WORD...',
  about: 'Finds the files that have all the words in their name or text, the best match first.',
  operands: true,
  flags: {
    ...producerFlag,
    limit: { schema: v.optional(digits(1, Number.MAX_SAFE_INTEGER)), value: 'N', help: 'At most this many' },
  },
  examples: [
    ['search invoice 2026', 'Both words'],
    [`search '"net total"' 'invoi*'`, 'A phrase, and the start of a word'],
  ],
  exits: { 0: 'Searched, even if nothing was found', 1: 'The index does not answer' },
  async run(client, { producer, limit = Infinity, json }, words) {
    const q = words.join(' ');
    if (q.trim() === '') throw usageError('give the words to search for');
    const list = new JsonList();
    let [listed, first] = [0, true];
    const pages = pagesOf((cursor) =>
      client.search({ q, producer, cursor, limit: Math.min(limit - listed, limits.searchPage) }),
    );
    for await (const { files, mode, behind } of pages) {
      if (mode === 'names' && first) warn('this node has no search index, so only names are searched');
      if (behind && first) warn(`${behind.message}; ls --search covers the whole mesh`);
      const written = json ? files.map((file) => list.add(file)) : [write(files.map(textOf).join(''))];
      if ((await Promise.all(written)).includes(false)) return exitCodes.done;
      listed += files.length;
      first = false;
      if (listed >= limit) break;
    }
    if (json) await list.end();
    else if (listed === 0 && process.stdout.isTTY) warn('nothing found');
    return exitCodes.done;
  },
});
