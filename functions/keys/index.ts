import PQueue from 'p-queue';
import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { check } from '../../shared/base/values.ts';
import type { Caller } from '../../shared/http/server/access.ts';
import type { App, HttpContext, RequestContext } from '../../shared/http/server/app.ts';
import { serveRoutes } from '../../shared/http/server/app.ts';
import { askRecent } from '../../shared/mesh/ask.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { syncKeys } from '../../shared/mesh/sync-keys.ts';
import { type Absent, KeyName } from '../../shared/protocol/access-keys.ts';
import { covers, describeScope } from '../../shared/protocol/scope.ts';
import { readKeys } from '../../shared/store/access-keys.ts';
import { writeAudit } from '../../shared/store/audit.ts';
import { checkMember } from '../../shared/store/members.ts';
import type { Store } from '../../shared/store/store.ts';
import { addKey, infoOfKey, revokeKey } from './manage.ts';

/** Makes, lists and revokes keys. Every peer that answers has a change before its reply; ticks tell the rest. */
export function createKeys(node: HttpContext & Uses<'database' | 'peers'>): App {
  const { database, access } = node;
  // One at a time, so that two requests cannot both find a name free.
  const changes = new PQueue({ concurrency: 1 });

  async function sync(store: Store): Promise<Absent> {
    const { silent, older } = await askRecent(node, store, 'keys', (link) => syncKeys(store, link));
    return { silent, older };
  }

  /** Runs a change on what all nodes know, and tells them of it. */
  function change<T>(
    c: RequestContext,
    caller: Caller,
    work: (store: Store) => Promise<[T, detail: string]>,
  ): Promise<T & Absent> {
    return changes.add(async () => {
      const store = await database.open();
      checkMember(store);
      await sync(store);
      const [reply, detail] = await work(store);
      await writeAudit(store, [{ actor: access.actorOf(c, caller), action: 'key', detail }]);
      return { ...reply, ...(await sync(store)) };
    });
  }

  return serveRoutes(node, {
    addKey({ c, caller, body }) {
      if (access.isOpen)
        throw new DropmeshError('conflict', 'this node has no token, so a key would limit nobody: set DROPMESH_TOKEN');
      c.header('cache-control', 'no-store');
      return change(c, caller, async (store) => {
        const { key, secret } = await addKey(store, caller, body);
        return [{ ...infoOfKey(store, key), secret }, `added ${key.name}: ${key.can.join()} on ${describeScope(key)}`];
      });
    },
    async listKeys({ caller }) {
      const store = await database.open();
      const absent = await sync(store);
      const keys = (await readKeys(store)).filter((key) => covers(caller, key));
      return { keys: keys.map((key) => infoOfKey(store, key)), ...absent };
    },
    revokeKey({ c, caller }) {
      const { name } = check(v.object({ name: KeyName }), c.req.param());
      return change(c, caller, async (store) => {
        const { key, descendants } = await revokeKey(store, caller, name);
        return [{ ...infoOfKey(store, key), descendants }, `revoked ${[name, ...descendants].join(', ')}`];
      });
    },
  });
}
