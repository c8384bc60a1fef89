import { statSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import * as v from 'valibot';
import type { FileInfo } from '../../client/index.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { usageError } from '../flags/command.ts';
import { Switch, Text } from '../flags/flags.ts';
import { defineRemoteCommand, producerFlag, retriesFlag, scopeFlag } from '../remote/command.ts';
import { Download, type Remote } from '../remote/download.ts';
import { layOut } from '../remote/layout.ts';
import { OutFolder } from '../remote/out-folder.ts';
import { exitCodes, write } from '../remote/output.ts';
import { Progress } from '../remote/progress.ts';
import { Results } from '../remote/results.ts';
import { checkSelection, Finder, newest } from '../remote/select.ts';

async function findOne(finder: Finder, name: string): Promise<FileInfo> {
  const file = newest(await finder.named(name))[0] as FileInfo;
  if (file.state === 'deleted') throw new DropmeshError('deleted', 'the file was deleted');
  return file;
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
  usage: 'get ID|NAME... [--out PATH]\n       dropmesh get --prefix TEXT [--out FOLDER]',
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
    ...retriesFlag,
  },
  examples: [
    ['get scans/a.pdf', 'The newest version, as ./a.pdf'],
    ['get scans/a.pdf -o - | wc -c', 'To standard output'],
    ['get --prefix scans/ --producer p1 -o back', 'A tree, as back/scans/...'],
  ],
  exits: { 0: 'Every file is there', 1: 'Some file was not saved', 3: 'No such file, or it was deleted' },
  async run(client, { prefix, producer, scope, out, force, retries, json }, names) {
    checkSelection(names, prefix);
    const remote = { client, retries };
    const finder = new Finder(client, producer, scope);
    if (out === '-') {
      const [name] = names;
      if (!name || names.length > 1 || json) throw usageError('--out - takes one file, and no --json');
      return toStandardOutput(remote, await findOne(finder, name));
    }
    const renamed = names.length === 1 && !isFolder(out);
    const root = renamed ? dirname(out) : out;
    const folder = new OutFolder(root, remote, force);
    const nameOf = ({ filename }: FileInfo): string => {
      if (renamed) return basename(out);
      return prefix === undefined ? filename.slice(filename.lastIndexOf('/') + 1) : filename;
    };
    if (statSync(root, { throwIfNoEntry: false })?.isDirectory() === false) throw usageError(`${root} is not a folder`);

    return Results.of(json, async (results) => {
      const files = prefix === undefined ? [] : newest(await finder.tree(prefix));
      await results.each(
        names.map((filename) => ({ filename })),
        async ({ filename }) => void files.push(await findOne(finder, filename)),
      );
      const { placed, refused } = layOut(files, nameOf);
      for (const [file, error] of refused) await results.failed(file, error);
      await results.transfer(placed, async (file, meter) => {
        const result = await folder.save(file, file.path, meter);
        const path = join(root, file.path);
        if (!file.sha256) results.note(`${file.filename}: the node has no SHA-256 of it yet to check it against`);
        await results.done({ ...file, path }, result, `${result} ${path}`);
      });
    });
  },
});
