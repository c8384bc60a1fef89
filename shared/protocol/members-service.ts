import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { ByteCount, NodeName, NodeUrl, NodeUrls, StoreId } from './file.ts';
import type { Service } from './service.ts';

/** What nodes tell each other of one member. */
export const Member = v.object({
  name: NodeName,
  urls: v.pipe(v.array(NodeUrl), v.maxLength(limits.peerUrls)),
  /** 0 for a node that some --peers names. A join makes it 1, and each change of its URLs adds one. */
  version: ByteCount,
  retired: v.boolean(),
});
export type Member = v.InferOutput<typeof Member>;

export const Roster = v.pipe(v.array(Member), v.maxLength(limits.page));

export const membersService = {
  name: 'mesh-members',
  right: 'full',
  methods: {
    /** Takes a node in, and answers with the name of the node that did so and all the members. */
    join: {
      input: v.object({ name: NodeName, urls: NodeUrls, storeId: StoreId }),
      output: v.object({ node: NodeName, members: Roster }),
    },
    /** Retires a member for good. `untold` are the nodes that will hear of it from a later tick. */
    retire: {
      input: v.object({ name: NodeName, force: v.optional(v.boolean(), false) }),
      output: v.object({ majorityBefore: ByteCount, majority: ByteCount, untold: v.array(NodeName) }),
    },
    /** How many fragments this node has yet to send to some peer. */
    backlog: { output: ByteCount },
  },
} satisfies Service;
