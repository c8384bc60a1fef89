import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { integer } from '../base/values.ts';
import { ByteCount, NodeName } from './file.ts';
import { type Service, ServiceName } from './service.ts';

const Bytes: v.GenericSchema<Uint8Array> = v.instance(Uint8Array);
const packed = { service: ServiceName, method: ServiceName, input: Bytes };

/** Of the outbox's messages: all, those for one target, or those with these ids. */
export const OutboxChoice = v.object({
  target: v.optional(v.string()),
  ids: v.optional(v.pipe(v.array(v.string()), v.maxLength(limits.page))),
});
export type OutboxChoice = v.InferOutput<typeof OutboxChoice>;

/** A node makes these calls with its own credentials, so they need the full token whatever the method needs. */
export const callsService = {
  name: 'mesh-calls',
  right: 'full',
  methods: {
    /** Passes a call on to a member, and gives its encoded result. */
    forward: {
      input: v.object({ node: NodeName, ...packed, timeoutMs: v.optional(integer(1, limits.timerMs)) }),
      output: Bytes,
    },
    /** Saves a call in the outbox, for a member or else for this node. */
    enqueue: { input: v.object({ node: v.optional(NodeName), ...packed }) },
    /** Makes messages due at once, parked or not, and gives their number. */
    retry: { input: OutboxChoice, output: ByteCount },
    /** Removes parked messages, and gives their number. */
    discard: { input: OutboxChoice, output: ByteCount },
  },
} satisfies Service;
