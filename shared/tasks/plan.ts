import * as v from 'valibot';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { check, section } from '../base/values.ts';
import { sha256 } from '../protocol/file.ts';
import { Chosen } from './choice.ts';
import type { TaskDoc } from './documents.ts';
import type { TaskType } from './task-type.ts';

type Given = Pick<TaskDoc, 'params' | 'ownRanges'>;

/** What the caller gave, as the type takes it. Checked in each tick, since the node's configuration may have changed. */
export function inputOf(type: TaskType, { params, ownRanges }: Given): { params: unknown; ranges?: unknown[] } {
  if (ownRanges && !type.bounds) throw new DropmeshError('bad_request', `a ${type.name} task takes no ranges`);
  const schema = v.object({
    params: type.params ?? section({}),
    ranges: v.optional(v.array(type.bounds ?? v.never())),
  });
  return check(schema, { params: JSON.parse(params), ranges: ownRanges && JSON.parse(ownRanges) });
}

function inOrder(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return String(value);
  if (value === null || typeof value !== 'object' || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** The fields that do not change from run to run. The key takes no account of the order of keys, or of defaults. */
export function planOf(
  type: TaskType,
  given: Given,
): Given & Pick<TaskDoc, 'type' | 'key' | 'concurrency' | 'queueLimit'> {
  const input = inputOf(type, given);
  const key = sha256(JSON.stringify([type.name, input], inOrder));
  // A choice that was left out is written down, or a later change of the configuration would change the task.
  const choices = Object.entries(input.params ?? {}).filter(([, value]) => value instanceof Chosen);
  const params = JSON.stringify({ ...JSON.parse(given.params), ...Object.fromEntries(choices) });
  const { concurrency = 4, queueLimit = 100 } = type.defaults ?? {};
  return { ...given, params, type: type.name, key, concurrency, queueLimit };
}

/** The stages of an update that ends the present run. A task that repeats wakes for its next, any other for its removal. */
export function ending(state: 'done' | 'failed' | 'cancelled'): object[] {
  const wakeAt = { $add: ['$$NOW', { $ifNull: ['$everyMs', limits.taskKeptMs] }] };
  return [{ $set: { state, endedAt: '$$NOW', wakeAt } }, { $unset: ['activeKey', 'troubles'] }];
}
