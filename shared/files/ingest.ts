import { idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Uses } from '../mesh/context.ts';
import type { Part } from '../protocol/fragment.ts';
import type { Reply } from '../protocol/reply.ts';
import { checkMember } from '../store/members.ts';
import { rescheduleEvents } from '../store/pending-events.ts';
import { put } from '../store/put.ts';
import { later, majorityOf } from '../store/store.ts';
import { firstWave, forward } from './receipts.ts';

export interface CopyRule {
  copies?: number | 'majority';
  /** A floor under the majority, from a producer that has seen a larger mesh. */
  atLeast?: number;
}

/** Stores the parts here, then on just enough peers. Ticks bring them to the rest. */
export async function ingest(node: Uses<'database' | 'peers'>, parts: Part[], rule: CopyRule): Promise<Reply> {
  const store = await node.database.open();
  checkMember(store);
  if (parts.some((part) => part.fragments.length > 0)) await node.database.checkRoom(store);
  // A receipt allows the producer to delete the original, so it never rests on one store unless the producer says so.
  const asked = rule.copies ?? (parts.every((part) => part.head.bare) ? 1 : 'majority');
  const copies = Math.max(asked === 'majority' ? majorityOf(store) : asked, rule.atLeast ?? 1);
  const forwarding = copies > 1 ? { peers: firstWave(store, copies), until: later(store, limits.freshMs) } : undefined;
  const outcomes = await put(store, parts, { forwarding });
  const files = forwarding ? await forward(node, store, parts, outcomes, copies) : outcomes;
  await rescheduleEvents(store, 'index', idsOf(files.filter(({ receipt }) => receipt)), 'at once');
  return { node: store.name, storeId: store.storeId, copies, files };
}
