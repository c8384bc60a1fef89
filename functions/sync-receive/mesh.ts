import type { AuditContext } from '../../shared/access/audit-log.ts';
import { idsOf } from '../../shared/base/arrays.ts';
import { unlessAway } from '../../shared/blobs/watched-place.ts';
import type { EventContext } from '../../shared/events/channels.ts';
import { standingOfEvents } from '../../shared/events/publish.ts';
import { proveHere } from '../../shared/files/prove.ts';
import { Restorer } from '../../shared/files/restore.ts';
import { classify } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { introduce } from '../../shared/mesh/greet.ts';
import { encodeBatch } from '../../shared/protocol/batch.ts';
import type { meshService } from '../../shared/protocol/mesh-service.ts';
import type { Handlers } from '../../shared/protocol/service.ts';
import { type MendContext, mend } from '../../shared/replication/mend.ts';
import { digestOfIds, readAccessIds, readAccessRecords, saveAccessRecords } from '../../shared/store/access-keys.ts';
import { scanAudit } from '../../shared/store/audit.ts';
import { whyBehind } from '../../shared/store/behind.ts';
import { digestOfRows, merge, readRows } from '../../shared/store/catalogue.ts';
import { describeFile, descriptionOf, readFiles, readStates } from '../../shared/store/files.ts';
import type { JobContext } from '../../shared/store/jobs.ts';
import { isTicking } from '../../shared/store/lease.ts';
import { mergeRoster } from '../../shared/store/members.ts';
import { readNames } from '../../shared/store/names.ts';
import { noteIntroduction, noteStoreId } from '../../shared/store/peer-state.ts';
import { openTarget } from '../../shared/store/places.ts';
import { inBacklog, listChecksums, loadWanted } from '../../shared/store/read-fragments.ts';
import { readRunRows } from '../../shared/store/runs.ts';
import { readNewest } from '../../shared/store/select.ts';
import { peerNamed, type Store } from '../../shared/store/store.ts';
import { hasUnfinished } from '../../shared/store/unfinished.ts';

/** Those of the files that this node's next ticks will send fragments of to the peer. */
async function owedTo(store: Store, name: string, ids: string[]): Promise<Set<string>> {
  const peer = peerNamed(store, name);
  const willSend = peer && !peer.failures && !peer.closed && (await isTicking(store));
  // While the bytes are away here, the peer is to fetch them from another.
  return willSend && (await unlessAway(openTarget(store, store.hotTarget))) ? inBacklog(store, name, ids) : new Set();
}

export type MeshContext = { retainMs?: number } & MendContext & JobContext & EventContext & Uses<'log'> & AuditContext;

export function meshHandlers(node: MeshContext): Handlers<typeof meshService> {
  const { database } = node;
  const restorer = new Restorer(node);
  return {
    async greet(caller) {
      let store = await database.open();
      if (caller && (await mergeRoster(store, caller.members, caller.node))) store = await database.open();
      if (caller) await noteIntroduction(store, caller.node, caller);
      const needsMending = !(await isTicking(store)) && (await hasUnfinished(store));
      return { ...(await introduce(store, caller?.node)), needsMending };
    },

    describe: async ({ id }) => describeFile(await database.open(), id),

    async compare({ node: peer, after, through, digest, ...known }) {
      const rows = await readRows(await database.open(), after, through, { peer, ...known });
      return digestOfRows(rows) === digest ? null : rows.map(({ holders: _, ...row }) => row);
    },

    async exchange({ ids, entries, ...caller }) {
      const store = await database.open();
      const merged = await merge(store, await noteStoreId(store, caller), ids, entries);
      return { storeId: store.storeId, ...merged, hasTrash: true };
    },

    async offers({ node: name, ids }) {
      const store = await database.open();
      const files = [...(await readFiles(store, ids)).values()].filter((file) => file.inMesh !== 'deleted');
      const owed = await owedTo(store, name, idsOf(files));
      return files.map(({ id, layout }) => ({ id, digest: layout?.digest ?? null, owed: owed.has(id) }));
    },

    checksums: async ({ id, after }) => listChecksums(await database.open(), id, after),

    async pull({ wants, maxBytes }) {
      const { parts, cut } = await loadWanted(await database.open(), wants, maxBytes);
      return { batch: Buffer.concat(encodeBatch(parts)), cut };
    },

    async verify({ wants, maxBytes }) {
      const { parts, cut } = await loadWanted(await database.open(), wants, maxBytes);
      return { intact: parts.map(({ id, fragments }): [string, number] => [id, fragments.length]), cut };
    },

    states: async ({ ids }) => readStates(await database.open(), ids),

    emitted: async ({ type, ids }) => standingOfEvents(node, await database.open(), type, ids),

    // A file's own failure is part of the answer: as an error, it would count against this node's health.
    restore: ({ id, by }) =>
      restorer.restoreHere(id, by).then(
        (result) => ({ result }),
        (error) => ({ error: classify(error, node.log).body }),
      ),

    prove: ({ id, resume }) => proveHere(node, id, resume),

    async compareKeys({ digest }) {
      const ids = await readAccessIds(await database.open());
      return digestOfIds(ids) === digest ? null : ids;
    },

    async exchangeKeys({ records, wanted }) {
      const store = await database.open();
      await saveAccessRecords(store, records);
      return readAccessRecords(store, wanted);
    },

    async audit(scan) {
      await node.audit.flush();
      return scanAudit(await database.open(), scan);
    },

    async newest(names) {
      const { stored } = await readNewest(await database.open(), names);
      return { versions: stored.flatMap((file) => descriptionOf(file) ?? []), retainMs: node.retainMs ?? null };
    },

    async runs(search) {
      const store = await database.open();
      return { storeId: store.storeId, behind: await whyBehind(store), rows: await readRunRows(store, search) };
    },

    async names({ withBehind, ...search }) {
      const store = await database.open();
      return { behind: withBehind ? await whyBehind(store) : undefined, rows: await readNames(store, search) };
    },

    mend: () => mend(node),
  };
}
