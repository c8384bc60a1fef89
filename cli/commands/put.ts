import { type FileHandle, open } from 'node:fs/promises';
import { hostname } from 'node:os';
import * as v from 'valibot';
import type { FileInfo } from '../../client/index.ts';
import { timestamp as Timestamp } from '../../shared/base/values.ts';
import { Filename, Producer } from '../../shared/protocol/file.ts';
import { usageError } from '../flags/command.ts';
import { watcherFlags } from '../flags/flags.ts';
import { defineRemoteCommand, retriesFlag } from '../remote/command.ts';
import { exitCodeOf, exitCodes } from '../remote/output.ts';
import type { Meter } from '../remote/progress.ts';
import { Results } from '../remote/results.ts';
import { retrying } from '../remote/retry.ts';
import { findSources, nameOf, readSteady, spoolStandardInput } from '../remote/sources.ts';

export const command = defineRemoteCommand({
  usage: 'put FILE|FOLDER... [--producer NAME]',
  about:
    'Stores files and whole folders, waits until each has its copies, and prints its id. The originals stay.\n' +
    'A name that is stored already gets a new version. The FILE - is standard input.',
  operands: true,
  flags: {
    producer: { schema: Producer, value: 'NAME', default: hostname(), help: 'Who sends them' },
    prefix: {
      schema: v.optional(v.string(), ''),
      value: 'TEXT',
      exact: true,
      help: 'Put this before each name, such as scans/',
    },
    filename: {
      schema: v.optional(Filename),
      value: 'NAME',
      exact: true,
      help: 'Store one file or folder under this name',
    },
    copies: watcherFlags.copies,
    timestamp: {
      schema: v.optional(Timestamp),
      value: 'DATE',
      help: 'The version (default now). With the same one, a second run makes no second version',
    },
    ...retriesFlag,
  },
  examples: [
    ['put a.pdf --producer p1 --prefix scans/', 'Stored as scans/a.pdf'],
    ['put runs --producer p1', 'Stored as runs/...'],
    ['put - --filename runs.tar < runs.tar', 'From standard input'],
  ],
  exits: { 0: 'Every file has its copies', 1: 'Some file was not stored, or has too few copies' },
  async run(client, { producer, prefix, filename, copies, timestamp = Date.now(), retries, json }, paths) {
    if (paths.length === 0) throw usageError('give a file or a folder to store');
    if (filename && paths.length > 1)
      throw usageError('--filename takes one file or folder; for several, use --prefix');
    const piped = paths.includes('-');
    if (piped && !filename) throw usageError('standard input needs a --filename');

    async function send(handle: FileHandle, filename: string, meter: Meter): Promise<FileInfo> {
      const before = await handle.stat();
      const options = { producer, filename, timestamp, copies, size: before.size, mtime: before.mtime };
      return retrying(retries, () => client.put(readSteady(handle, before, meter), options));
    }

    return Results.of(json, async (results) => {
      const spool = piped ? await spoolStandardInput() : undefined;
      const roots = paths.map((path) => ({ path, filename: prefix + (filename ?? nameOf(path)) }));
      const size = (await spool?.stat())?.size;
      const sources = spool ? roots.map((root) => ({ ...root, size })) : await findSources(roots, results);
      if (sources.length === 0) results.note('there is no file to store');
      try {
        await results.transfer(sources, async ({ path, filename }, meter) => {
          const handle = spool ?? (await open(path));
          const file = await send(handle, filename, meter).finally(() => handle.close());
          await results.done({ ...file, path }, 'stored', `stored ${file.id} ${file.filename}`);
        });
      } catch (error) {
        if (exitCodeOf(error) !== exitCodes.refused)
          results.note(`to repeat this without making second versions, add --timestamp ${timestamp}`);
        throw error;
      }
    });
  },
});
