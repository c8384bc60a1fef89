import * as v from 'valibot';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { listNames } from '../../shared/files/names.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { type KeyScope, scopeOf } from '../../shared/protocol/scope.ts';
import type { Store } from '../../shared/store/store.ts';
import { selectionParams } from '../../shared/tasks/walk.ts';

const Selection = v.object({ ...selectionParams, follow: v.optional(v.unknown()) });

/** True also while the nodes that answer cannot tell. The task then waits for them. */
async function mayHaveFiles(node: Uses<'peers'>, store: Store, within: KeyScope): Promise<boolean> {
  try {
    const { rows, next } = await listNames(node, store, { within, limit: 1 });
    return rows.length > 0 || next !== undefined;
  } catch (error) {
    if (hasCode(error, 'behind')) return true;
    throw error;
  }
}

/**
 * A mistyped name would give a task that is "done" at once. An unknown producer is refused, unless the task will still
 * run when its first file comes. Any other empty selection resolves with a note.
 */
export async function checkSelection(
  node: Uses<'peers'>,
  store: Store,
  caller: KeyScope,
  params: unknown,
  repeats: boolean,
): Promise<string | undefined> {
  if (!v.is(Selection, params)) return undefined;
  const { producer, prefix, follow } = params;
  const within = { ...scopeOf(caller), ...(producer && { producers: [producer] }) };
  if (producer && !caller.prefix && !(await mayHaveFiles(node, store, within))) {
    const name = JSON.stringify(producer);
    if (repeats || String(follow) === 'true') return `At its start, no node had a file of ${name}.`;
    throw new DropmeshError('not_found', `no such producer: no node has a file of ${name}`);
  }
  if (prefix && !(await mayHaveFiles(node, store, { ...within, prefix })))
    return `At its start, no file's name began with ${JSON.stringify(prefix)}.`;
}
