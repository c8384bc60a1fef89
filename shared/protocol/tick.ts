import * as v from 'valibot';
import { ByteCount } from './file.ts';

/** The reply of /sync-tick. A tick does not run while another holds the lease, or while storing comes first. */
export const TickResult = v.variant('ran', [
  v.object({ ran: v.literal(false) }),
  v.object({
    ran: v.literal(true),
    sent: ByteCount,
    swept: ByteCount,
    mended: ByteCount,
    more: v.boolean(),
    failing: v.array(v.string()),
  }),
]);
export type TickResult = v.InferOutput<typeof TickResult>;

/** The reply of /task-tick. */
export const TaskTickResult = v.object({ delivered: ByteCount, handled: ByteCount, more: v.boolean() });
export type TaskTickResult = v.InferOutput<typeof TaskTickResult>;
