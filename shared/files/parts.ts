import { DropmeshError } from '../base/errors.ts';
import { GroupCommit } from '../base/group-commit.ts';
import { limits } from '../base/limits.ts';
import type { Uses } from '../mesh/context.ts';
import type { Part } from '../protocol/fragment.ts';
import type { Outcome, Reply } from '../protocol/reply.ts';
import { type CopyRule, ingest } from './ingest.ts';

/** Stores one part of a file that this node cuts itself. */
export type StorePart = (part: Part) => Promise<Outcome>;

/** Gives the StorePart for a file of some size. A small file shares its journal writes with others that wait. */
export function partStorer(node: Uses<'database' | 'peers'>): (size: number, rule: CopyRule) => StorePart {
  const smallFiles = new GroupCommit<Part, Reply>();
  return (size, rule) => async (part) => {
    if (size > limits.unmeteredBodyBytes) return (await ingest(node, [part], rule)).files[0] as Outcome;
    const { result, position } = await smallFiles.join(JSON.stringify(rule), part, (all) => ingest(node, all, rule));
    return result.files[position] as Outcome;
  };
}

export function failureOf({ error }: Outcome): DropmeshError {
  return new DropmeshError(error?.code ?? 'short_of_copies', error?.message ?? 'the file got no receipt');
}

/** Stores the part with the manifest, and resolves only on a receipt. */
export async function storeLast(store: StorePart, part: Part): Promise<void> {
  let outcome = await store(part);
  // A peer that stood in for another halfway through is brought up to date, one batch for each time we ask.
  for (let pushed = 0; outcome.pushed && pushed <= part.head.total * limits.copies; ) {
    pushed += outcome.pushed;
    outcome = await store({ ...part, fragments: [] });
  }
  if (!outcome.receipt) throw failureOf(outcome);
}
