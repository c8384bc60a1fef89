import { DropmeshError } from '../../shared/base/errors.ts';
import { countTombstones } from '../../shared/files/delete.ts';
import { checkProducer, checkSendable } from '../../shared/http/server/access.ts';
import { askPeers, askStates, copyCounter } from '../../shared/mesh/ask.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { type FileHead, fileId } from '../../shared/protocol/file.ts';
import { inScope } from '../../shared/protocol/scope.ts';
import type { Handlers } from '../../shared/protocol/service.ts';
import type { uploadsService } from '../../shared/protocol/uploads-service.ts';
import { exchangeWithAll } from '../../shared/replication/exchange.ts';
import { describeFile } from '../../shared/store/files.ts';
import { checkMember } from '../../shared/store/members.ts';
import { forgetReports, saveReport } from '../../shared/store/reports.ts';
import { majorityOf } from '../../shared/store/store.ts';
import { writeTombstones } from '../../shared/store/tombstones.ts';
import { findCandidates } from './candidates.ts';

/** A tombstone reaches every store, so every store must first agree that the file was never finished. */
async function withdraw(
  node: Uses<'database' | 'peers'>,
  head: FileHead,
): Promise<{ withdrawn: boolean; askAgain: boolean }> {
  const id = fileId(head);
  const store = await node.database.open();
  checkMember(store);
  const answer = (withdrawn: boolean, stores = Infinity): Awaited<ReturnType<typeof withdraw>> => ({
    withdrawn,
    askAgain: stores < majorityOf(store),
  });
  if (store.noDelete) return answer(false);
  const { found, silent } = await askPeers(node, store, id);
  const known = [await describeFile(store, id), ...found].filter((description) => description !== null);
  // Each fragment of a bare file was acknowledged for good, and together the stores may hold all of them.
  if (known.some(({ head }) => head.bare)) return answer(false);
  if (known.some(({ info }) => info.storedAt !== null))
    return answer(false, known.filter(({ info }) => info.state !== 'receiving').length);
  if (silent.length > 0) throw new DropmeshError('busy', `cannot withdraw while ${silent.join(', ')} does not answer`);
  // Also if no store knows the file yet: a pass may still be on its way.
  await writeTombstones(store, [{ head }], 'unfinished');
  if ((await describeFile(store, id))?.info.state !== 'deleted') return answer(false, 1);
  return answer(true, countTombstones(store, await exchangeWithAll(node, store, [id]), id));
}

async function checkCopies(
  node: Uses<'database' | 'peers'>,
  ids: string[],
  copies: number,
): Promise<Record<'deleted' | 'short', string[]>> {
  const store = await node.database.open();
  checkMember(store);
  const answers = await askStates(node, store, store.peers, ids);
  const deleted = new Set(answers.flatMap((answer) => answer.deleted));
  const copiesOf = copyCounter(answers);
  return { deleted: [...deleted], short: ids.filter((id) => !deleted.has(id) && copiesOf(id) < copies) };
}

export function uploadHandlers(node: Uses<'database' | 'peers'>): Handlers<typeof uploadsService> {
  return {
    async withdraw(head, caller) {
      checkSendable(caller, head);
      return withdraw(node, head);
    },
    async report({ producer, report, from, after }, caller) {
      checkProducer(caller, producer);
      await saveReport(await node.database.open(), { producer, prefix: caller.prefix }, report, from, after);
      return null;
    },
    async forget({ producer }, caller) {
      checkProducer(caller, producer);
      if (caller.prefix)
        throw new DropmeshError('forbidden', "a key with a prefix may not forget the producer's reports");
      return forgetReports(await node.database.open(), producer);
    },
    async find(question, caller) {
      checkProducer(caller, question.producer);
      const sendable = question.files.filter(({ filename }) => inScope(caller, { ...question, filename }));
      const found = await findCandidates(node, { ...question, files: sendable });
      return question.files.map((file) => found[sendable.indexOf(file)] ?? null);
    },
    async check({ producer, files, copies }, caller) {
      checkProducer(caller, producer);
      for (const [filename] of files) checkSendable(caller, { producer, filename });
      // The ids are worked out here, so that a producer learns nothing of another's files.
      const ids = files.map(([filename, timestamp]) => fileId({ producer, filename, timestamp }));
      return checkCopies(node, ids, copies);
    },
  };
}
