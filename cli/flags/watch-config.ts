import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import * as v from 'valibot';
import { messageOf } from '../../shared/base/errors.ts';
import { check, section } from '../../shared/base/values.ts';
import { parseJson } from '../../shared/protocol/json.ts';
import { checkFolderName } from '../../watcher/state/state-folder.ts';
import { type Flags, readFlag, usageError, type Values } from './command.ts';

/** As the flag would have it. A comma in a list's item may part two patterns or belong to a name, so it is refused. */
const Setting = v.nullish(
  v.pipe(
    v.union(
      [v.string(), v.number(), v.boolean(), v.array(v.string())],
      'must be a text, a number, true, false or a list of texts',
    ),
    v.check(
      (value) => !Array.isArray(value) || !value.some((item) => /,(?![^{]*\})/.test(item)),
      'has an item with a comma: make two items of it, or in a pattern write ? for the comma',
    ),
    v.transform((value) => [value].flat().join('\n')),
  ),
);

type Settings = Record<string, string | null | undefined>;

function settingsFor(names: string[]): Record<string, typeof Setting> {
  return Object.fromEntries(names.map((name) => [name, Setting]));
}

function read(path: string, ofFolder: string[], ofProcess: string[]): Settings & { folders: Settings[] } {
  const folders = v.pipe(v.array(section(settingsFor(ofFolder)), 'must be a list'), v.nonEmpty('must not be empty'));
  const shared = settingsFor([...ofFolder, ...ofProcess].filter((name) => name !== 'folder'));
  const bytes = readFileSync(path);
  try {
    return check(section({ ...shared, folders }), parseJson(bytes, 'it')) as Settings & { folders: Settings[] };
  } catch (error) {
    const isPath = /[a-z]:\\[^\\]/i.test(bytes.toString()) && messageOf(error).includes('not valid JSON');
    throw isPath ? usageError(`${messageOf(error)}; write each \\ of a path as \\\\, or as /`) : error;
  }
}

/**
 * The settings of each folder in the file of `watch --config`. A folder's own come first, then the flags and the
 * environment, which `given` has and `values` has read, and then the file's for all folders.
 */
export function readWatchConfig<F extends Flags>(
  path: string,
  flags: F,
  ofProcess: string[],
  values: Values<F>,
  given: Record<string, string>,
): Values<F>[] {
  function valuesOf(settings: Settings, place: string): Partial<Values<F>> {
    const entries = Object.entries(settings).flatMap(([name, text]) => {
      if (typeof text !== 'string') return [];
      const value = readFlag(flags[name] as F[string], text, place + name);
      // A service starts in a folder that nobody has chosen.
      if (name !== 'folder' && name !== 'state-dir') return [[name, value]];
      checkFolderName(text, dirname(path));
      return [[name, resolve(dirname(path), text)]];
    });
    return Object.fromEntries(entries);
  }
  try {
    const ofFolder = Object.keys(flags).filter((name) => !ofProcess.includes(name) && name !== 'config');
    const { folders, ...all } = read(path, ofFolder, ofProcess);
    // Read once, so that the folders share one bandwidth.
    const common = {
      ...values,
      ...valuesOf(Object.fromEntries(Object.entries(all).filter(([name]) => !(name in given))) as Settings, ''),
    };
    return folders.map((own, i) => {
      const merged: Record<string, unknown> = { ...common, folder: undefined, ...valuesOf(own, `folders.${i}.`) };
      for (const name of ofFolder)
        merged[name] ??= readFlag(flags[name] as F[string], undefined, `folders.${i}.${name}`);
      return merged as Values<F>;
    });
  } catch (error) {
    throw usageError(`--config ${path}: ${messageOf(error)}`);
  }
}
