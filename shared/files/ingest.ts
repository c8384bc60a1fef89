import { idsOf } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { GroupCommit } from '../base/group-commit.ts';
import { limits } from '../base/limits.ts';
import type { Uses } from '../mesh/context.ts';
import type { Part } from '../protocol/fragment.ts';
import type { Ability } from '../protocol/mesh-service.ts';
import type { Outcome, Reply } from '../protocol/reply.ts';
import { checkMember } from '../store/members.ts';
import { isAble } from '../store/peer-state.ts';
import { rescheduleEvents } from '../store/pending-events.ts';
import { put } from '../store/put.ts';
import { later, majorityOf } from '../store/store.ts';
import { firstWave, forward } from './receipts.ts';

export interface CopyRule {
  copies?: number | 'majority';
  /** A floor under the majority, from a producer that has seen a larger mesh. */
  atLeast?: number;
  /** The parts go only to the peers that have this ability. */
  needs?: Ability;
}

/** Stores the parts here, then on just enough peers. Ticks bring them to the rest. */
export async function ingest(node: Uses<'database' | 'peers'>, parts: Part[], rule: CopyRule): Promise<Reply> {
  const store = await node.database.open();
  const { needs } = rule;
  if (needs) store.peers = store.peers.filter((peer) => isAble(peer, needs));
  checkMember(store);
  if (parts.some((part) => part.fragments.length > 0)) await node.database.checkRoom(store);
  // A receipt allows the producer to delete the original, so it never rests on one store unless the producer says so.
  const asked = rule.copies ?? (parts.every((part) => part.head.bare) ? 1 : 'majority');
  const copies = Math.max(asked === 'majority' ? majorityOf(store) : asked, rule.atLeast ?? 1);
  const forwarding = copies > 1 ? { peers: firstWave(store, copies), until: later(store, limits.freshMs) } : undefined;
  const outcomes = await put(store, parts, { forwarding });
  const files = forwarding ? await forward(node, store, parts, outcomes, copies) : outcomes;
  const stored = idsOf(files.filter(({ receipt }) => receipt));
  await rescheduleEvents(store, 'index', stored, 'at once');
  if (store.emits && stored.length > 0) node.database.news.emit('work');
  return { node: store.name, storeId: store.storeId, copies, files };
}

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
