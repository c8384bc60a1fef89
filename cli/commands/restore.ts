import * as v from 'valibot';
import type { FileInfo } from '../../client/index.ts';
import { idsOf } from '../../shared/base/arrays.ts';
import { queryDate } from '../../shared/base/values.ts';
import { Switch } from '../flags/flags.ts';
import { defineRemoteCommand, prefixFlag, producerFlag, retriesFlag, runFlag } from '../remote/command.ts';
import { Results } from '../remote/results.ts';
import { retrying } from '../remote/retry.ts';
import { filesOfRuns, findRuns } from '../remote/runs.ts';
import { checkSelection, Finder } from '../remote/select.ts';

/** An upload that was given up is no file to bring back. */
function wasStored({ storedAt, restorableUntil, restoredAs }: FileInfo): boolean {
  return Boolean(storedAt ?? restorableUntil ?? restoredAs);
}

export const command = defineRemoteCommand({
  usage: 'restore ID|NAME...\n       dropmesh restore --prefix TEXT\n       dropmesh restore --run NAME|ID',
  about: 'Brings deleted files back from the trash, each under a new id. A name stands for all its deleted versions.',
  operands: true,
  flags: {
    ...prefixFlag('Restore every deleted file whose name starts with this'),
    ...runFlag('Restore the deleted files of this run, the marker last'),
    ...producerFlag,
    since: { schema: v.optional(queryDate), value: 'DATE', help: 'Only what was deleted since then' },
    'dry-run': { schema: Switch, help: 'Only list what would be restored' },
    ...retriesFlag,
  },
  examples: [
    ['restore scans/a.pdf', 'Undo the deletion of one name'],
    ['restore --prefix runs/ --since 2026-01-31', 'Undo what was deleted in one folder since that day'],
  ],
  exits: { 0: 'Every file is back', 1: 'Some file is not, as after its purge', 3: 'No such deleted file' },
  async run(client, { prefix, run, producer, since, json, retries, 'dry-run': dryRun }, names) {
    checkSelection(names, prefix, run);
    const finder = new Finder(client, producer, 'mesh', { deleted: wasStored, since });
    return Results.of(json, async (results) => {
      const restore = async (old: FileInfo): Promise<void> => {
        if (dryRun) {
          const fate = old.restoredAs
            ? 'is restored already:'
            : old.restorableUntil
              ? 'would restore'
              : 'cannot restore';
          return results.done(old, 'planned', `${fate} ${old.id} ${old.filename}`);
        }
        const file = await retrying(retries, () => client.restore(old.id));
        await results.done(file, 'restored', `restored ${file.id} ${file.filename}`);
      };
      if (run) {
        const { files, markers } = await filesOfRuns(client, results, await findRuns(client, run, producer));
        const isWanted = ({ deletedAt }: FileInfo): boolean => Date.parse(deletedAt ?? '') >= (since ?? 0);
        if (![...files, ...markers].some(isWanted)) results.note(`the run ${run} has no such deleted file`);
        await results.each(files.filter(isWanted), restore);
        if (results.allWell) await results.each(markers.filter(isWanted), restore);
        else if (markers.some(isWanted)) results.note('the run is not whole, so its marker stays in the trash');
        return;
      }
      const deleted = await finder.selected(results, names, prefix);
      const ids = new Set(idsOf(deleted));
      // A file that was restored and deleted again is listed twice.
      const files = deleted.filter(({ restoredAs }) => !restoredAs || !ids.has(restoredAs));
      await results.each(files, restore);
    });
  },
});
