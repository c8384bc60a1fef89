import { createInterface } from 'node:readline';
import type { Deletion, FileInfo } from '../../client/index.ts';
import { sum } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { counted } from '../../shared/base/text.ts';
import { formatSize } from '../../shared/base/values.ts';
import { usageError } from '../flags/command.ts';
import { Switch } from '../flags/flags.ts';
import { defineRemoteCommand, prefixFlag, producerFlag, runFlag } from '../remote/command.ts';
import { safe } from '../remote/output.ts';
import { Results } from '../remote/results.ts';
import { filesToRemove, findRuns } from '../remote/runs.ts';
import { checkSelection, Finder, producersOf } from '../remote/select.ts';

async function confirm(files: FileInfo[], purge: boolean): Promise<void> {
  const size = formatSize(sum(files, (file) => file.size ?? 0));
  const what = `${counted(files.length, 'file')} (${size}) of ${producersOf(files).join(', ')}`;
  if (!process.stdin.isTTY)
    throw usageError(`this would delete ${what}${purge ? ' for good' : ''}: add --yes, or --dry-run to list them`);
  process.stderr.write(safe(`Delete ${what} on every node${purge ? ', for good' : ''}? [y/N] `));
  const { value: answer = '' } = await createInterface({ input: process.stdin })[Symbol.asyncIterator]().next();
  if (!/^y(es)?$/i.test(answer.trim())) throw new DropmeshError('conflict', 'nothing was deleted');
}

/** What can be undone, and until when. */
function* notesOn(deletions: Deletion[], purge: boolean): Generator<string> {
  const [until, ...later] = deletions.flatMap(({ restorableUntil }) => restorableUntil ?? []).sort();
  const final = deletions.length - (until ? later.length + 1 : 0);
  if (until) yield `\`dropmesh restore\` can undo this until ${until.replace(/\.\d+/, '')}`;
  if (final > 0 && !purge) yield `${counted(final, 'file')} cannot be restored, as no node is known to keep the bytes`;
  const older = new Set(deletions.flatMap(({ older }) => older ?? []));
  if (older.size > 0 && !purge)
    yield `an older release without a trash runs on ${[...older].join(', ')}, where the bytes go at once`;
}

export const command = defineRemoteCommand({
  usage: 'rm ID|NAME...\n       dropmesh rm --prefix TEXT\n       dropmesh rm --run NAME|ID',
  about: 'Deletes files on every node. They stay in the trash for a while. A name must stand for exactly one file.',
  operands: true,
  flags: {
    ...prefixFlag('Delete every version of each name that starts with this'),
    ...runFlag('Delete the files of this run; a name stands for all its versions'),
    ...producerFlag,
    'all-versions': { schema: Switch, help: 'Let a name stand for all of its versions' },
    purge: { schema: Switch, flagOnly: true, help: 'Skip the trash, and take matching files out of it' },
    'only-trash': { schema: Switch, help: 'With --purge: leave the files alone that are not deleted' },
    yes: { schema: Switch, flagOnly: true, help: 'Do not ask before a --prefix or a --run is deleted' },
    'dry-run': { schema: Switch, help: 'Only list what would be deleted' },
  },
  examples: [
    ['rm scans/a.pdf --all-versions', 'Every version of one name'],
    ['rm --prefix runs/ --producer p1 --dry-run', 'See what would go'],
    ['rm --prefix runs/ --purge --only-trash', 'Get the space of deleted files back now'],
  ],
  exits: { 0: 'Every file is deleted', 1: 'Some file was not deleted', 3: 'No such file' },
  async run(client, flags, names) {
    const { prefix, run, producer, purge, yes, json, 'only-trash': onlyTrash, 'dry-run': dryRun } = flags;
    checkSelection(names, prefix, run);
    if (onlyTrash && !purge) throw usageError('--only-trash needs --purge');
    const deleted = purge ? (file: FileInfo) => Boolean(file.restorableUntil) : undefined;
    const finder = new Finder(client, producer, 'mesh', { stored: !onlyTrash, deleted });
    const checkName = (versions: FileInfo[]): void => {
      if (onlyTrash && versions.some(({ state }) => state !== 'deleted'))
        throw new DropmeshError('conflict', 'it is not in the trash');
      if (versions.length > 1 && !flags['all-versions'])
        throw new DropmeshError('conflict', `it has ${versions.length} versions: give an id, or --all-versions`);
    };
    return Results.of(json, async (results) => {
      const isWanted = (file: FileInfo): boolean => (file.state === 'deleted' ? Boolean(deleted?.(file)) : !onlyTrash);
      const { markers, files } = run
        ? await filesToRemove(client, results, await findRuns(client, run, producer), isWanted)
        : { markers: [], files: await finder.selected(results, names, prefix, checkName) };
      if (run && markers.length + files.length === 0)
        throw new DropmeshError('deleted', `the run ${run} has nothing left to delete`);
      if (names.length === 0 && !yes && !dryRun) await confirm([...markers, ...files], purge);
      const deletions: Deletion[] = [];
      const remove = async (file: FileInfo): Promise<void> => {
        const { id, producer, filename, timestamp } = file;
        if (dryRun) return results.done(file, 'planned', `would ${purge ? 'purge' : 'delete'} ${id} ${filename}`);
        const deletion = await client.delete(id, { purge });
        deletions.push(deletion);
        const { confirmed, restorableUntil = null } = deletion;
        const untold = purge
          ? 'some node has yet to hear of this, and keeps'
          : 'most nodes have yet to hear of this, and serve';
        if (!confirmed) results.note(`${filename}: ${untold} it until ${purge ? 'it does' : 'they do'}`);
        const result = confirmed ? 'deleted' : 'deleting';
        await results.done(
          { id, producer, filename, timestamp, restorableUntil },
          result,
          `${result} ${id} ${filename}`,
        );
      };
      try {
        // The markers first, so that none stands beside half a run.
        for (const some of [markers, files]) await results.each(some, remove);
      } finally {
        for (const note of notesOn(deletions, purge)) results.note(note);
      }
    });
  },
});
