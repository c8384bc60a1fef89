import { statSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import * as v from 'valibot';
import type { DropmeshClient } from '../../client/client.ts';
import type { FileInfo } from '../../client/index.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { counted } from '../../shared/base/text.ts';
import { versionedName } from '../../shared/disk/portable-names.ts';
import { paddingWarning } from '../../shared/protocol/padding.ts';
import type { RunInfo } from '../../shared/protocol/runs.ts';
import { usageError } from '../flags/command.ts';
import { bandwidthFlag, PastDate, Switch, Text } from '../flags/flags.ts';
import { defineRemoteCommand, producerFlag, retriesFlag, runFlag, scopeFlag } from '../remote/command.ts';
import { Download, type Remote } from '../remote/download.ts';
import { getRun } from '../remote/get-run.ts';
import type { Placed } from '../remote/layout.ts';
import { layOut, renamingFor } from '../remote/layout.ts';
import { OutFolder } from '../remote/out-folder.ts';
import { exitCodes, write } from '../remote/output.ts';
import { Progress } from '../remote/progress.ts';
import { Results } from '../remote/results.ts';
import { findRuns } from '../remote/runs.ts';
import { asOf, checkSelection, Finder, newest } from '../remote/select.ts';

const deletedSince = (): DropmeshError => new DropmeshError('deleted', 'the file was deleted');

/** The versions that are wanted of these. */
function choose(versions: FileInfo[], at: number | undefined, all: boolean): FileInfo[] {
  const present = at === undefined ? versions : asOf(versions, at);
  if (present.length === 0) throw new DropmeshError('not_found', 'no such file was there at that time');
  return all ? present : newest(present);
}

async function chooseRun(client: DropmeshClient, name: string, producer?: string, at = Infinity): Promise<RunInfo> {
  const run = (await findRuns(client, name, producer)).find(({ timestamp }) => Date.parse(timestamp) <= at);
  if (!run) throw new DropmeshError('not_found', `the run ${name} was not there at that time`);
  return run;
}

function isFolder(path: string): boolean {
  return path.endsWith('/') || path.endsWith(sep) || Boolean(statSync(path, { throwIfNoEntry: false })?.isDirectory());
}

async function toStandardOutput(remote: Remote, file: FileInfo): Promise<number> {
  const progress = new Progress(file.size ?? 0, 1);
  const closed = new Error('the reader has gone');
  if (!process.stdout.isTTY) progress.show();
  try {
    await progress.track(file.size ?? 0, (meter) =>
      new Download(file, meter).run(remote, async (chunk) => {
        if (!(await write(chunk))) throw closed;
      }),
    );
    return exitCodes.done;
  } catch (error) {
    if (error === closed) return exitCodes.closedPipe;
    throw error;
  } finally {
    progress.hide();
  }
}

export const command = defineRemoteCommand({
  usage:
    'get ID|NAME... [--out PATH]\n       dropmesh get --prefix TEXT [--out FOLDER]\n       dropmesh get --run NAME|ID [--out FOLDER]',
  about:
    'Fetches files, checks their SHA-256 and restores their mtime. A name stands for its newest version.\n' +
    'Run it again to resume: what is there already is not fetched twice.',
  operands: true,
  flags: {
    prefix: {
      schema: v.optional(v.string()),
      value: 'TEXT',
      exact: true,
      help: 'Fetch each name that starts with this, folders and all; "" is every name',
    },
    ...runFlag('Fetch exactly this run, the marker last'),
    at: { schema: v.optional(PastDate), value: 'DATE', flagOnly: true, help: 'The versions that were the newest then' },
    'all-versions': { schema: Switch, flagOnly: true, help: 'Every version, each as NAME-TIMESTAMP.EXT' },
    ...producerFlag,
    ...scopeFlag,
    out: {
      schema: Text,
      value: 'PATH',
      short: 'o',
      default: '.',
      help: 'A folder; for one file also a filename, or - for stdout',
    },
    force: { schema: Switch, help: 'Replace local files that differ' },
    'portable-names': { schema: Switch, help: 'Change the names that Windows cannot hold, as is always done there' },
    ...bandwidthFlag,
    ...retriesFlag,
  },
  examples: [
    ['get scans/a.pdf', 'The newest version, as ./a.pdf'],
    ['get scans/a.pdf -o - | wc -c', 'To standard output'],
    ['get --prefix scans/ --producer p1 -o back', 'A tree, as back/scans/...'],
    ['get --prefix scans/ --at 2026-01-31', 'The tree as it was when that day began'],
    ['get --run run42 -o back', 'A whole run, as back/run42/...'],
  ],
  exits: {
    0: 'Every file is there',
    1: 'Some file was not saved, or the run is incomplete',
    3: 'No such file or run, or it was deleted',
  },
  async run(client, flags, names) {
    const { prefix, run, at, 'all-versions': all, producer, scope, out, force, retries, json } = flags;
    checkSelection(names, prefix, run);
    if (run && all) throw usageError('a run has one version of each file; `dropmesh runs` lists its own versions');
    const remote = { client, retries };
    // What was deleted after that time belongs to the tree, and its lack is a failure.
    const deleted = at === undefined ? undefined : (file: FileInfo) => file.storedAt !== null && !file.restoredAs;
    const finder = new Finder(client, producer, scope, { stored: true, deleted, since: at });
    if (out === '-') {
      const [name] = names;
      if (!name || names.length > 1 || all || json) throw usageError('--out - takes one file, and no --json');
      const [file] = choose(await finder.named(name), at, false) as [FileInfo];
      if (file.state === 'deleted') throw deletedSince();
      return toStandardOutput(remote, file);
    }
    const renamed = names.length === 1 && !all && !isFolder(out);
    const root = renamed ? dirname(out) : out;
    const folder = new OutFolder(root, remote, force);
    // A name that the user has typed is theirs to choose.
    const rename = renamed ? undefined : renamingFor(flags['portable-names']);
    const nameOf = ({ filename, timestamp }: FileInfo): string => {
      if (renamed) return basename(out);
      const name = prefix === undefined ? filename.slice(filename.lastIndexOf('/') + 1) : filename;
      return all ? versionedName(name, Date.parse(timestamp)) : name;
    };
    if (statSync(root, { throwIfNoEntry: false })?.isDirectory() === false) throw usageError(`${root} is not a folder`);

    return Results.of(json, async (results) => {
      const save = (placed: Placed[]): Promise<void> =>
        results.transfer(placed, async ({ wanted, ...file }, meter) => {
          if (file.state === 'deleted') throw deletedSince();
          const below = rename ? await folder.placeFor(file, file.path) : file.path;
          const result = await folder.save(file, below, meter);
          const path = join(root, below);
          if (below !== wanted)
            results.note(`${file.filename}: its name does not suit this file system, so it is ${path}`);
          const padding = paddingWarning(file);
          if (padding) results.note(`${file.filename}: ${padding}`);
          if (!file.sha256) results.note(`${file.filename}: the node has no SHA-256 of it yet to check it against`);
          await results.done({ ...file, path }, result, `${result} ${path}`);
        });
      if (run) return getRun(remote, results, folder, await chooseRun(client, run, producer, at), save, rename);

      const tree = prefix === undefined ? [] : await finder.tree(prefix);
      const files = prefix === undefined ? [] : choose(tree, at, all);
      const older = at === undefined ? tree.length - files.length : 0;
      await results.each(
        names.map((filename) => ({ filename })),
        async ({ filename }) => {
          const chosen = choose(await finder.named(filename), at, all);
          if (!all && chosen[0]?.state === 'deleted') throw deletedSince();
          for (const file of chosen) files.push(file);
        },
      );
      const { placed, refused, clashes } = layOut(files, nameOf, rename);
      for (const [path, older] of clashes) {
        const aside = folder.setAside(rename?.([path]).get(path) ?? path, older);
        const cure = older === 'file' ? `get ${path}` : `get --prefix ${path}/`;
        results.note(
          `left out the ${older} ${path}, since a newer ${older === 'file' ? 'folder' : 'file'} has its name; to fetch it elsewhere: dropmesh ${cure}`,
        );
        if (aside) results.note(`the local ${older} of that name is now ${aside}`);
      }
      for (const [file, error] of refused) await results.failed(file, error);
      await save(placed);
      if (older > 0) results.note(`left out ${counted(older, 'older version')}; --all-versions fetches those too`);
    });
  },
});
