import { existsSync, readFileSync } from 'node:fs';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { type Flags, readFlag, usageError, variableOf } from '../flags/command.ts';
import type { Settings } from './mesh.ts';

// Stricter than Node's parseEnv, which passes over what it cannot read, and cuts a value at any #. A setting that is
// dropped or cut in silence could empty the wrong folder.
const assignment = /^(?:export\s+)?([A-Za-z_]\w*)\s*=(?:\s*'([^']*)'|\s*"([^"]*)"|(.*?))(?:\s+#\s.*)?$/;
/** A quote that is curly or not closed; or as in "Run #2", a # that may belong to the value or start a comment. */
const doubtful = /^\s*['"‘’“”]|\s#/;

function readLines(path: string): string[] {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path)).split(/\r\n?|\n/);
  } catch (error) {
    throw new DropmeshError('cannot_start', `cannot read ${path} as UTF-8 text: ${messageOf(error)}`);
  }
}

/** A file of NAME=VALUE lines, if it is there. Each name of ours must stand for one of `flags`, and suit it. */
export function readSettings(path: string, flags: Flags): Settings | undefined {
  if (!existsSync(path)) return undefined;
  const known = new Map(Object.entries(flags).map(([name, flag]) => [variableOf(name), flag]));
  const settings: Settings = {};
  for (const [i, line] of readLines(path).entries()) {
    if (/^\s*(#|$)/.test(line)) continue;
    const place = `${path}, line ${i + 1}:`;
    const [, name, single, double, plain = ''] = assignment.exec(line.trim()) ?? [];
    if (!name || doubtful.test(plain))
      throw usageError(
        `${place} it must read NAME=VALUE, NAME='VALUE' or NAME="VALUE", with straight quotes; put a space after the # of a comment`,
      );
    const [flag, value] = [known.get(name), single ?? double ?? plain.trim()];
    if (name.startsWith('DROPMESH_') && (!flag || flag.flagOnly))
      throw usageError(`${place} ${name} is no setting for this file`);
    if (flag && value) readFlag(flag, value, `${place} ${name}`);
    settings[name] = value;
  }
  return settings;
}
