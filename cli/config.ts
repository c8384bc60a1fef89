import { readFileSync } from 'node:fs';
import type * as v from 'valibot';
import { messageOf } from '../shared/errors.ts';
import { PeersConfig } from '../shared/peers/settings.ts';
import { parseJson } from '../shared/protocol/json.ts';
import { check, section } from '../shared/values.ts';
import { usageError } from './command.ts';
import { TasksConfig } from './task-types.ts';

/** The file of --config: what has too many parts for a flag. Each section's schema lives beside its user. */
export const Config = section({ peers: PeersConfig, tasks: TasksConfig });
export type Config = v.InferOutput<typeof Config>;

export function readConfig(path: string | undefined): Config {
  try {
    return check(Config, path === undefined ? {} : parseJson(readFileSync(path)));
  } catch (error) {
    throw usageError(`--config ${path}: ${messageOf(error)}`);
  }
}
