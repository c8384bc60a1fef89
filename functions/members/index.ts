import type { App, HttpContext } from '../../shared/http/server/app.ts';
import { serveService } from '../../shared/http/server/rpc.ts';
import { membersService } from '../../shared/protocol/members-service.ts';
import { backlogFor } from '../../shared/store/read-fragments.ts';
import { peerNames } from '../../shared/store/store.ts';
import { admit, type MembersContext } from './admit.ts';
import { retire } from './retire.ts';

/** Takes nodes into the mesh, and retires them. */
export function createMembers(node: HttpContext & MembersContext): App {
  return serveService(node, membersService, {
    join: (applicant) => admit(node, applicant),
    retire: (request, { signal }) => retire(node, request, signal),
    async backlog() {
      const store = await node.database.open();
      return backlogFor(store, peerNames(store));
    },
  });
}
