import { sum } from '../../shared/base/arrays.ts';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { greet, greetAll } from '../../shared/mesh/greet.ts';
import { membersService } from '../../shared/protocol/members-service.ts';
import type { Received } from '../../shared/protocol/service.ts';
import { Status } from '../../shared/protocol/status.ts';
import { checkMember, mergeRoster, retiredNames } from '../../shared/store/members.ts';
import { peersInOrder } from '../../shared/store/peer-state.ts';
import { majorityOf } from '../../shared/store/store.ts';
import type { MembersContext } from './admit.ts';
import { lossWithout } from './coverage.ts';

type Retire = (typeof membersService)['methods']['retire'];

function refuse(reason: string): never {
  throw new DropmeshError('conflict', `${reason}; --force retires it all the same`);
}

/** Refuses unless the mesh would lose nothing with that node. */
async function checkCovered(node: MembersContext, name: string, signal: AbortSignal): Promise<void> {
  const silent = await greetAll(node);
  const store = await node.database.open();
  const leaving = node.peers.linkByName(store, name, signal);
  const unasked = (error: unknown): never => refuse(`node ${name} cannot be asked what it holds (${messageOf(error)})`);
  await leaving.mesh.greet(null).catch(unasked);
  const others = store.peers.filter((peer) => peer.name !== name);
  const majority = Math.floor((others.length + 1) / 2) + 1;
  // Two names for one store count once, and the leaving store not at all.
  const counted = new Set([store.storeId, leaving.peer.storeId]);
  const asked = others.filter((peer) => !silent.includes(peer.name) && counted.size < counted.add(peer.storeId).size);
  const links = asked.map((peer) => node.peers.link(peer, signal));
  const { lacking, kept } = await lossWithout(store, leaving, links, majority, signal);
  const advice = silent.length > 0 ? `no answer from ${silent.join(', ')}` : 'stop sending to it, and let ticks run';
  if (lacking > 0)
    refuse(
      `${lacking} of the files or deletions on node ${name} are not yet on ${majority} of the other nodes, whole and intact (${advice})`,
    );
  if (kept > 0)
    refuse(`node ${name} has the last copy of ${kept} of the files that the others have deleted, as with --no-delete`);
  // Asked last, since reading takes a while: a file that has come meanwhile is in the backlog, or on all the others.
  const { backlog, outbox } = await leaving.get(Status, '/status', { scope: 'node' }).catch(unasked);
  const messages = sum(outbox, ({ waiting, parked }) => waiting + parked);
  if (messages > 0) refuse(`node ${name} has yet to deliver ${messages} of the messages in its outbox`);
  if (backlog > 0) refuse(`node ${name} has yet to send ${backlog} of its fragments to the other nodes (${advice})`);
}

export async function retire(
  node: MembersContext,
  request: Received<Retire, 'input'>,
  signal: AbortSignal,
): Promise<Received<Retire, 'output'>> {
  const { name, force } = request;
  const store = await node.database.open();
  checkMember(store);
  if (name === store.name) {
    // The decision has to be kept by a node that stays.
    const [other] = peersInOrder(store);
    if (!other) throw new DropmeshError('conflict', `node ${name} is the only member`);
    return node.peers.link(other, signal).service(membersService).retire(request, { timeoutMs: limits.timerMs });
  }
  const leaving = retiredNames(store).includes(name) ? undefined : node.peers.linkByName(store, name, signal);
  if (leaving && !force) await checkCovered(node, name, signal);
  signal.throwIfAborted();
  await mergeRoster(store, [{ name, urls: [], version: 0, retired: true }]);
  node.log.info(`node ${name} is retired`);
  const after = await node.database.open();
  // It is told too, if it is there, so that it takes no more files.
  const [untold] = await Promise.all([greetAll(node), leaving && greet(after, leaving).catch(() => undefined)]);
  return { majorityBefore: majorityOf(store), majority: majorityOf(after), untold };
}
