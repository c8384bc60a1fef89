import { DropmeshError, hasCode } from '../shared/base/errors.ts';
import { backoffMs, pause } from '../shared/base/time.ts';
import { classify } from '../shared/http/server/app.ts';
import { membersService } from '../shared/protocol/members-service.ts';
import { mergeRoster } from '../shared/store/members.ts';
import type { NodeContext } from './context.ts';

async function askToJoin(node: NodeContext, seed: string, urls: string[]): Promise<void> {
  const store = await node.database.open();
  // No node can have this name, so the call is made with the settings that hold for every peer.
  const link = node.peers.linkByAddress({ name: '(join)', urls: [seed] }, node.stopping);
  const reply = await link.service(membersService).join({ name: store.name, urls, storeId: store.storeId });
  // A node that has not been told its own URL is where we found it.
  const named = reply.members.some(({ name }) => name === reply.node);
  const members = named
    ? reply.members
    : [...reply.members, { name: reply.node, urls: [seed], version: 0, retired: false }];
  await mergeRoster(store, members);
  node.log.info(
    `joined the mesh of ${members
      .filter(({ retired }) => !retired)
      .map(({ name }) => name)
      .sort()
      .join(', ')}`,
  );
}

/** Asks until the answer is yes or no. A node that is a member already serves meanwhile, and a new one answers 503. */
export async function join(node: NodeContext, seed: string, urls: string[]): Promise<void> {
  for (let failures = 1; !node.stopping.aborted; failures++) {
    try {
      return await askToJoin(node, seed, urls);
    } catch (cause) {
      if (node.stopping.aborted) return;
      const error = classify(cause, node.log);
      if (!hasCode(error, 'unreachable', 'timeout', 'busy', 'store_unavailable')) {
        const { outside, roster, name } = await node.database.open();
        const isMember =
          !outside && roster.some((member) => member.name === name && String(member.urls) === String(urls));
        // A member that starts again does not depend on the node through which it once joined.
        if (isMember) return node.log.warn(`--join: ${error.message}`);
        throw new DropmeshError('cannot_start', `cannot join: ${error.message}`);
      }
      if (failures === 1) node.log.warn(`cannot join yet, and will keep trying: ${error.message}`);
      await pause(backoffMs(failures), node.stopping);
    }
  }
}
