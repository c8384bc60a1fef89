import { createInterface } from 'node:readline';
import * as v from 'valibot';
import type { FileInfo } from '../../client/index.ts';
import { sum } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { counted } from '../../shared/base/text.ts';
import { formatSize } from '../../shared/base/values.ts';
import { usageError } from '../flags/command.ts';
import { Switch, Text } from '../flags/flags.ts';
import { defineRemoteCommand, producerFlag } from '../remote/command.ts';
import { safe } from '../remote/output.ts';
import { Results } from '../remote/results.ts';
import { checkSelection, Finder, producersOf } from '../remote/select.ts';

async function confirm(files: FileInfo[]): Promise<void> {
  const size = formatSize(sum(files, (file) => file.size ?? 0));
  const what = `${counted(files.length, 'file')} (${size}) of ${producersOf(files).join(', ')}`;
  if (!process.stdin.isTTY) throw usageError(`this would delete ${what}: add --yes, or --dry-run to list them`);
  process.stderr.write(safe(`Delete ${what} on every node, for good? [y/N] `));
  const { value: answer = '' } = await createInterface({ input: process.stdin })[Symbol.asyncIterator]().next();
  if (!/^y(es)?$/i.test(answer.trim())) throw new DropmeshError('conflict', 'nothing was deleted');
}

export const command = defineRemoteCommand({
  usage: 'rm ID|NAME...\n       dropmesh rm --prefix TEXT',
  about: 'Deletes files on every node. This cannot be undone. A name must stand for exactly one file.',
  operands: true,
  flags: {
    prefix: {
      schema: v.optional(Text),
      value: 'TEXT',
      exact: true,
      help: 'Delete every version of each name that starts with this',
    },
    ...producerFlag,
    'all-versions': { schema: Switch, help: 'Let a name stand for all of its versions' },
    yes: { schema: Switch, help: 'Do not ask before a --prefix is deleted' },
    'dry-run': { schema: Switch, help: 'Only list what would be deleted' },
  },
  examples: [
    ['rm scans/a.pdf --all-versions', 'Every version of one name'],
    ['rm --prefix runs/ --producer p1 --dry-run', 'See what would go'],
  ],
  exits: { 0: 'Every file is deleted', 1: 'Some file was not deleted', 3: 'No such file' },
  async run(client, { prefix, producer, yes, json, 'all-versions': allVersions, 'dry-run': dryRun }, names) {
    checkSelection(names, prefix);
    const finder = new Finder(client, producer, 'mesh');
    return Results.of(json, async (results) => {
      const files = prefix === undefined ? [] : await finder.tree(prefix);
      if (files.length > 0 && !yes && !dryRun) await confirm(files);
      await results.each(
        [...new Set(names)].map((filename) => ({ filename })),
        async ({ filename }) => {
          const versions = await finder.named(filename);
          if (versions.length > 1 && !allVersions) {
            throw new DropmeshError('conflict', `it has ${versions.length} versions: give an id, or --all-versions`);
          }
          for (const version of versions) files.push(version);
        },
      );
      await results.each(files, async (file) => {
        if (dryRun) return results.done(file, 'planned', `would delete ${file.id} ${file.filename}`);
        const { confirmed } = await client.delete(file.id);
        if (!confirmed)
          results.note(`${file.filename}: most nodes have yet to hear of this, and serve it until they do`);
        const { id, producer, filename, timestamp } = file;
        const result = confirmed ? 'deleted' : 'deleting';
        await results.done({ id, producer, filename, timestamp }, result, `${result} ${id} ${filename}`);
      });
    });
  },
});
