import { readFileSync } from 'node:fs';
import type * as v from 'valibot';
import { TasksConfig } from '../../node/task-types.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { check, section } from '../../shared/base/values.ts';
import { PeersConfig } from '../../shared/mesh/settings.ts';
import { parseJson } from '../../shared/protocol/json.ts';
import { usageError } from './command.ts';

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
