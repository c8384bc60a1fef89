import { setTimeout as sleep } from 'node:timers/promises';
import { membersService } from '../../../../shared/protocol/members-service.ts';
import { clientOf } from '../../../access/support.ts';
import { until } from '../../../support/wait.ts';
import { empty } from './faults.ts';

// What changes the mesh itself, once in each seed.

export const changes = {
  'upgrade a node': ({ world }) => {
    const node = world.nodes.find(({ isOld }) => isOld);
    const strike = async () => {
      await node.process.stop();
      node.isOld = false;
      return world.startNode(node);
    };
    return { targets: node.parts, strike };
  },

  'join a node': ({ world }) => {
    const { newcomer, keeper } = world;
    const strike = async () => {
      await until('the node has joined', async () => {
        // It exits if it cannot be called back, and a service manager would start it again.
        if (!newcomer.process.alive) await world.startNode(newcomer);
        const { peers } = await keeper.status();
        return peers.some(({ name }) => name === newcomer.name) && newcomer.process.output.includes('joined the mesh');
      });
      return world.nodes.push(newcomer);
    };
    return { targets: newcomer.parts, strike };
  },

  // It is cut off for good at the yes. Its disks follow once no other fault holds them.
  'retire a node': ({ world }) => {
    const { leaver, keeper } = world;
    const members = clientOf(keeper).service(membersService);
    // Each try reads every stored byte.
    const retire = () =>
      members
        .retire({ name: leaver.name, force: false })
        .catch((error) => sleep(5000).then(() => Promise.reject(error)));
    const strike = async () => {
      await until('the node is retired', retire, 300_000);
      for (const link of world.links) link.isGone ||= [link.from, link.to].includes(leaver.name);
      world.nodes = world.nodes.filter((node) => node !== leaver);
      return true;
    };
    return { targets: [], strike };
  },
};

export async function destroy({ process, mongod, places }) {
  await Promise.all([process.kill(), mongod.kill()]);
  empty(mongod.folder);
  for (const place of Object.values(places)) await place.wipe();
}
