import { DropmeshError } from '../../shared/errors.ts';
import { checkProducer } from '../../shared/http/access.ts';
import type { NodeContext } from '../../shared/node.ts';
import { askPeers } from '../../shared/peers/ask.ts';
import { spreadTombstone } from '../../shared/peers/deletion.ts';
import { type FileHead, fileId } from '../../shared/protocol/file.ts';
import type { Handlers } from '../../shared/protocol/service.ts';
import type { uploadsService } from '../../shared/protocol/uploads-service.ts';
import { describeFile } from '../../shared/store/files.ts';
import { checkMember } from '../../shared/store/members.ts';
import { bury } from '../../shared/store/tombstones.ts';

/** A tombstone reaches every store, so every store must first agree that the file was never finished. */
async function withdraw(node: NodeContext, head: FileHead): Promise<boolean> {
  const id = fileId(head);
  const store = await node.database.open();
  checkMember(store);
  if (store.noDelete) return false;
  const { found, silent } = await askPeers(node, store, id);
  const known = [await describeFile(store, id), ...found].filter((description) => description !== null);
  // Each fragment of a bare file was acknowledged for good, and together the stores may hold all of them.
  if (known.some(({ head, info }) => head.bare || info.storedAt !== null)) return false;
  if (silent.length > 0) throw new DropmeshError('busy', `cannot withdraw while ${silent.join(', ')} does not answer`);
  // Also if no store knows the file yet: a pass may still be on its way.
  await bury(store, [head], 'unfinished');
  if ((await describeFile(store, id))?.info.state !== 'deleted') return false;
  await spreadTombstone(node, store, id);
  return true;
}

export function uploadHandlers(node: NodeContext): Handlers<typeof uploadsService> {
  return {
    async withdraw(head, caller) {
      checkProducer(caller, head.producer);
      return { withdrawn: await withdraw(node, head) };
    },
    async report({ producer, report }, caller) {
      checkProducer(caller, producer);
      const store = await node.database.open();
      await store.reports.replaceOne({ _id: producer }, { at: store.now, report }, { upsert: true, ...store.lazily });
      return null;
    },
  };
}
