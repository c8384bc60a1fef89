import type { NodeContext } from '../../node/context.ts';
import { limits } from '../../shared/base/limits.ts';
import { standingOfEvents } from '../../shared/events/publish.ts';
import { introduce } from '../../shared/mesh/greet.ts';
import { encodeBatch } from '../../shared/protocol/batch.ts';
import type { meshService } from '../../shared/protocol/mesh-service.ts';
import type { Handlers } from '../../shared/protocol/service.ts';
import { hasUnfinished, mend } from '../../shared/replication/mend.ts';
import { digestOfRows, entryOf, merge, readRows } from '../../shared/store/catalogue.ts';
import { describeFile, findFiles, layoutOf, readStates } from '../../shared/store/file-docs.ts';
import { fileIdIn, keysOfFiles } from '../../shared/store/keys.ts';
import { isTicking } from '../../shared/store/lease.ts';
import { mergeRoster } from '../../shared/store/members.ts';
import { noteIntroduction, noteStoreId } from '../../shared/store/peer-state.ts';
import { listChecksums, loadWanted } from '../../shared/store/read-fragments.ts';
import { pendingIndex } from '../../shared/store/setup.ts';
import type { Store } from '../../shared/store/store.ts';

/** Those of the files that this node's next ticks will send fragments of to the peer. */
async function owedTo(store: Store, name: string, ids: string[]): Promise<Set<string>> {
  const owed = new Set<string>();
  const peer = store.peers.find((candidate) => candidate.name === name);
  if (!peer || peer.failures || peer.closed || !(await isTicking(store))) return owed;
  for (;;) {
    const rest = ids.filter((id) => !owed.has(id));
    if (rest.length === 0) return owed;
    const options = { hint: pendingIndex, limit: limits.page, projection: { _id: 1 } };
    const records = await store.fragments.find({ pending: name, _id: keysOfFiles(rest) }, options).toArray();
    for (const { _id } of records) owed.add(fileIdIn(_id));
    if (records.length < limits.page) return owed;
  }
}

export function meshHandlers(node: NodeContext): Handlers<typeof meshService> {
  const { database } = node;
  return {
    async greet(caller) {
      let store = await database.open();
      if (caller && (await mergeRoster(store, caller.members, caller.node))) store = await database.open();
      if (caller) await noteIntroduction(store, caller.node, caller);
      const needsMending = (await hasUnfinished(store)) && !(await isTicking(store));
      return { ...(await introduce(store, caller?.node)), needsMending };
    },

    describe: async ({ id }) => describeFile(await database.open(), id),

    async compare({ node: name, after, through, digest }) {
      const rows = await readRows(await database.open(), after, through, name);
      return digestOfRows(rows) === digest ? null : rows.map(({ holders: _, ...row }) => row);
    },

    async exchange({ ids, entries, ...caller }) {
      const store = await database.open();
      const { files, changed } = await merge(store, await noteStoreId(store, caller), ids, entries);
      return { storeId: store.storeId, entries: [...files.values()].map(entryOf), changed };
    },

    async offers({ node: name, ids }) {
      const store = await database.open();
      const files = [...(await findFiles(store, ids)).values()].filter((file) => file.state !== 'deleted');
      const owed = await owedTo(
        store,
        name,
        files.map((file) => file._id),
      );
      return files.map((file) => ({ id: file._id, digest: layoutOf(file)?.digest ?? null, owed: owed.has(file._id) }));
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

    mend: () => mend(node, node.stopping),
  };
}
