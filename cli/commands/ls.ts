import * as v from 'valibot';
import type { FileInfo } from '../../client/index.ts';
import { digits, formatSize, queryDate } from '../../shared/base/values.ts';
import { Filename, FileState } from '../../shared/protocol/file.ts';
import { usageError } from '../flags/command.ts';
import { Switch } from '../flags/flags.ts';
import { defineRemoteCommand, producerFlag, scopeFlag } from '../remote/command.ts';
import { exitCodes, JsonList, print, table, warn } from '../remote/output.ts';
import { Finder } from '../remote/select.ts';
import { printLevel } from '../remote/tree.ts';

const heading = ['ID', 'SIZE', 'TIMESTAMP', 'HELD BY', 'PRODUCER', 'NAME'];

function rowOf({ id, size, timestamp, heldBy, producer, filename }: FileInfo): string[] {
  const second = timestamp.replace(/\.\d+/, '');
  return [id, size === null ? '-' : formatSize(size), second, heldBy.join(',') || '-', producer, filename];
}

export const command = defineRemoteCommand({
  usage: 'ls [PREFIX]\n       dropmesh ls --tree [PRODUCER/FOLDER]',
  about: 'Lists the files of the mesh with all their versions, the last one stored first.',
  positional: 'prefix',
  flags: {
    prefix: { schema: v.optional(v.string()), value: 'TEXT', exact: true, help: 'Only names that start with this' },
    filename: { schema: v.optional(Filename), value: 'NAME', exact: true, help: 'Only the versions of this name' },
    search: {
      schema: v.optional(Filename),
      value: 'TEXT',
      exact: true,
      help: 'Only names that contain this, in any case',
    },
    tree: { schema: Switch, flagOnly: true, help: 'List one level of a folder, with the newest version of each name' },
    ...producerFlag,
    ...scopeFlag,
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
    ['ls --tree p1/scans', "What is directly in p1's folder scans"],
    ['ls --state receiving', 'Unfinished uploads'],
    ['ls --limit 1 --json', 'The latest file, for a script'],
  ],
  exits: { 0: 'Listed, even if there was nothing', 3: 'With --tree: no such folder' },
  async run(client, { prefix, filename, search: q, producer, since, state, scope, limit, json, tree }) {
    if (tree && (filename || q || since || state !== 'complete' || scope !== 'mesh'))
      throw usageError('--tree takes only a folder, --producer and --limit');
    if (tree) return printLevel(client, { prefix, producer, limit, json }).then(() => exitCodes.done);
    const query = { prefix, filename, q, state, since: since && new Date(since).toISOString() };
    const list = new JsonList();
    let listed = 0;
    for await (const files of new Finder(client, producer, scope).pages(query, limit)) {
      const top = listed === 0 && files.length > 0 && process.stdout.isTTY ? [heading] : [];
      const written = json ? files.map((file) => list.add(file)) : [print(table([...top, ...files.map(rowOf)], [1]))];
      if ((await Promise.all(written)).includes(false)) return exitCodes.done;
      listed += files.length;
    }
    if (json) await list.end();
    else if (listed === 0 && process.stdout.isTTY) warn('no files');
    return exitCodes.done;
  },
});
