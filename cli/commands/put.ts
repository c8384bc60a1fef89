import { open } from 'node:fs/promises';
import { hostname } from 'node:os';
import * as v from 'valibot';
import type { FileInfo } from '../../client/index.ts';
import { counted } from '../../shared/base/text.ts';
import { timestamp as Timestamp } from '../../shared/base/values.ts';
import { Filename, Producer } from '../../shared/protocol/file.ts';
import { foldersAbove } from '../../shared/protocol/runs.ts';
import { Markers } from '../../watcher/scan/markers.ts';
import { usageError } from '../flags/command.ts';
import { bandwidthFlag, checkMarkers, markerFlags, watcherFlags } from '../flags/flags.ts';
import { defineRemoteCommand, retriesFlag } from '../remote/command.ts';
import { exitCodeOf, exitCodes } from '../remote/output.ts';
import { putRuns } from '../remote/put-runs.ts';
import { Results } from '../remote/results.ts';
import type { LocalFile } from '../remote/sources.ts';
import { findSources, nameOf, spoolStandardInput } from '../remote/sources.ts';
import { Uploader } from '../remote/uploader.ts';

export const command = defineRemoteCommand({
  usage: 'put FILE|FOLDER... [--producer NAME]',
  about:
    'Stores files and whole folders, waits until each has its copies, and prints its id. The originals stay.\n' +
    'Run it again to resume: a name gets a new version only if its file has changed. The FILE - is standard input.',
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
    marker: {
      ...markerFlags.marker,
      flagOnly: true,
      help: 'Make a run of each folder that has such a file, which is sent last',
    },
    'run-depth': { ...markerFlags['run-depth'], flagOnly: true },
    copies: watcherFlags.copies,
    timestamp: {
      schema: v.optional(Timestamp),
      value: 'DATE',
      help: 'The version of every file (default now, for those that are new)',
    },
    ...bandwidthFlag,
    ...retriesFlag,
  },
  examples: [
    ['put a.pdf --producer p1 --prefix scans/', 'Stored as scans/a.pdf'],
    ['put runs --producer p1', 'Stored as runs/...'],
    ['put run42 --marker DONE', 'As a run, if run42/DONE is there'],
    ['put - --filename runs.tar < runs.tar', 'From standard input'],
  ],
  exits: { 0: 'Every file has its copies', 1: 'Some file was not stored, or has too few copies' },
  async run(client, flags, paths) {
    const { prefix, filename, marker, json } = flags;
    checkMarkers(flags);
    if (paths.length === 0) throw usageError('give a file or a folder to store');
    if (filename && paths.length > 1)
      throw usageError('--filename takes one file or folder; for several, use --prefix');
    const piped = paths.includes('-');
    if (piped && !filename) throw usageError('standard input needs a --filename');
    if (piped && marker.length > 0) throw usageError('--marker takes folders');
    const uploader = new Uploader(client, flags);

    return Results.of(json, async (results) => {
      const spool = piped ? await spoolStandardInput() : undefined;
      const roots = paths.map((path) => ({ path, filename: prefix + (filename ?? nameOf(path)) }));
      const size = (await spool?.stat())?.size ?? 0;
      const sources = spool
        ? { files: roots.map((root) => ({ ...root, size })), folders: [], skipped: [] }
        : await findSources(roots, results);
      if (sources.files.length === 0) results.note('there is no file to store');

      let unchanged = 0;
      async function send(files: LocalFile[]): Promise<Map<string, FileInfo>> {
        const stored = new Map<string, FileInfo>();
        await results.transfer(files, async ({ path, filename }, meter) => {
          const handle = spool ?? (await open(path));
          const { file, sent } = await uploader.store(handle, filename, meter).finally(() => handle.close());
          if (marker.length > 0) stored.set(filename, file);
          if (sent === 'none') unchanged++;
          if (sent === 'rest') results.note(`${filename}: went on where an earlier upload had stopped`);
          await results.done({ ...file, path, sent }, 'stored', `stored ${file.id} ${file.filename}`);
        });
        return stored;
      }

      try {
        if (marker.length === 0) return void (await send(sources.files));
        const markers = new Markers(marker, flags['run-depth'], foldersAbove(prefix + (filename ?? '')).length);
        await putRuns(client, results, flags, markers, sources, send);
      } catch (error) {
        if (exitCodeOf(error) !== exitCodes.refused && (piped || !uploader.canResume))
          results.note(`to repeat this without making second versions, add --timestamp ${uploader.timestamp}`);
        throw error;
      } finally {
        if (unchanged > 0) results.note(`not stored again: ${counted(unchanged, 'unchanged file')}`);
      }
    });
  },
});
