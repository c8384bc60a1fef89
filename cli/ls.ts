import * as v from 'valibot';
import type { FileInfo } from '../client/index.ts';
import { limits } from '../shared/limits.ts';
import { Filename, FileState } from '../shared/protocol/file.ts';
import { digits, formatSize, queryDate } from '../shared/values.ts';
import { defineRemoteCommand, producerFlag } from './remote/command.ts';
import { exitCodes } from './remote/exit-codes.ts';
import { JsonList, print, table, warn } from './remote/output.ts';

const heading = ['ID', 'SIZE', 'TIMESTAMP', 'HELD BY', 'PRODUCER', 'NAME'];

function rowOf({ id, size, timestamp, heldBy, producer, filename }: FileInfo): string[] {
  const second = timestamp.replace(/\.\d+/, '');
  return [id, size === null ? '-' : formatSize(size), second, heldBy.join(',') || '-', producer, filename];
}

export const command = defineRemoteCommand({
  usage: 'ls [PREFIX]',
  about: 'Lists the files of a node with all their versions, the last one stored first.',
  positional: 'prefix',
  flags: {
    prefix: { schema: v.optional(v.string()), value: 'TEXT', help: 'Only names that start with this' },
    filename: { schema: v.optional(Filename), value: 'NAME', help: 'Only the versions of this name' },
    search: { schema: v.optional(Filename), value: 'TEXT', help: 'Only names that contain this, in any case' },
    ...producerFlag,
    since: { schema: v.optional(queryDate), value: 'DATE', help: 'Only files stored since then, such as 2026-01-31' },
    state: {
      schema: v.picklist(FileState.options, `must be one of ${FileState.options.join(', ')}`),
      value: 'STATE',
      default: 'complete',
      help: FileState.options.join(', '),
    },
    limit: { schema: v.optional(digits(1, Number.MAX_SAFE_INTEGER)), value: 'N', help: 'At most this many' },
  },
  examples: [
    ['ls scans/ --since 2026-01-31', 'What has arrived in one folder'],
    ['ls --state receiving', 'Unfinished uploads'],
    ['ls --limit 1 --json', 'The latest file, for a script'],
  ],
  exits: { 0: 'Listed, even if there was nothing' },
  async run(client, { prefix, filename, search: q, producer, since, state, limit = Infinity, json }) {
    const query = { prefix, filename, q, producer, state, since: since && new Date(since).toISOString() };
    const list = new JsonList();
    let cursor: string | undefined;
    let listed = 0;
    do {
      const { files, next } = await client.list({ ...query, limit: Math.min(limit - listed, limits.page), cursor });
      const top = listed === 0 && files.length > 0 && process.stdout.isTTY ? [heading] : [];
      const written = json ? files.map((file) => list.add(file)) : [print(table([...top, ...files.map(rowOf)], [1]))];
      if ((await Promise.all(written)).includes(false)) return exitCodes.done;
      listed += files.length;
      cursor = next ?? undefined;
    } while (cursor && listed < limit);
    if (json) await list.end();
    else if (listed === 0 && process.stdout.isTTY) warn('no files');
    return exitCodes.done;
  },
});
