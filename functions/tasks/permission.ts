import { DropmeshError } from '../../shared/base/errors.ts';
import type { Caller } from '../../shared/http/server/access.ts';
import { checkRight } from '../../shared/http/server/access.ts';
import { covers, describeScope, isLimited } from '../../shared/protocol/scope.ts';
import type { TaskDoc } from '../../shared/tasks/documents.ts';
import type { TaskType, TaskTypes } from '../../shared/tasks/task-type.ts';

type Chosen = Pick<TaskDoc, 'type' | 'params'>;

/** A key with a scope sees only the tasks that keep to it. */
export function seesTask(taskTypes: TaskTypes, caller: Caller, task: Chosen): boolean {
  if (!isLimited(caller)) return true;
  if (!taskTypes.get(task.type)?.scoped) return false;
  const { producer, prefix } = JSON.parse(task.params);
  return covers(caller, { producers: producer ? [producer] : undefined, prefix });
}

/** Whether the caller may start a task of this type, given the right parameters. */
export function mayStart(caller: Caller, { rights = [], scoped }: TaskType): boolean {
  return ['admin' as const, ...rights].every((right) => caller.can.includes(right)) && (scoped || !isLimited(caller));
}

/** Before a caller starts a task, or has one go on. */
export function checkMayRun(taskTypes: TaskTypes, caller: Caller, task: Chosen): void {
  const type = taskTypes.get(task.type);
  for (const right of type?.rights ?? []) checkRight(caller, right);
  if (seesTask(taskTypes, caller, task)) return;
  const advice = type?.scoped ? 'give it a producer and a prefix within that' : `a ${task.type} task is not`;
  throw new DropmeshError('forbidden', `this key is limited to ${describeScope(caller)}; ${advice}`);
}
