import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { greetAll } from '../../shared/mesh/greet.ts';
import type { Member } from '../../shared/protocol/members-service.ts';
import { checkMember, mergeRoster } from '../../shared/store/members.ts';
import type { PeerAddress, Store } from '../../shared/store/store.ts';

export type MembersContext = Uses<'database' | 'peers' | 'log' | 'stopping'>;

type Applicant = PeerAddress & { storeId: string };

function refuse(message: string): never {
  throw new DropmeshError('conflict', message);
}

function checkName(store: Store, { name, urls, storeId }: Applicant): void {
  if (store.roster.some((member) => member.name === name && member.retired))
    refuse(`the name ${name} is retired for good; join under another, with an empty database`);
  // A node may be pointed at a gateway that leads back to itself.
  if (name === store.name && storeId === store.storeId) refuse(`node ${name} cannot join through itself`);
  const members = [...store.peers, ...store.roster.filter(({ retired }) => !retired)];
  const sharesUrl = (member: PeerAddress): boolean => member.urls.some((url) => urls.includes(url));
  const namesakes = members.filter((member) => member.name === name);
  if (name === store.name || (namesakes.length > 0 && !namesakes.some(sharesUrl)))
    refuse(`the name ${name} belongs to ${namesakes[0]?.urls.join(', ') ?? 'the node that was asked'}`);
  const neighbour = members.find((member) => member.name !== name && sharesUrl(member));
  if (neighbour) refuse(`that URL belongs to node ${neighbour.name}`);
  const twin = [store, ...store.peers].find((member) => member.name !== name && member.storeId === storeId);
  if (twin) refuse(`node ${name} uses the store of node ${twin.name}; give it a database of its own`);
  if (namesakes.length === 0 && store.peers.length + 1 >= limits.copies)
    refuse(`a mesh has at most ${limits.copies} nodes`);
}

/** A member that nobody can reach would raise the majority and never help to meet it. */
async function checkReachable(node: MembersContext, store: Store, { name, urls, storeId }: Applicant): Promise<void> {
  const link = node.peers.linkByAddress({ name, urls });
  const answer = await link.mesh.greet(null, { timeoutMs: limits.probeMs }).catch((error) => {
    refuse(`node ${store.name} cannot call ${name} at its advertised URL: ${messageOf(error)}`);
  });
  if (answer.node !== name || answer.storeId !== storeId)
    refuse(`another node, ${answer.node}, answers at the advertised URL`);
}

export async function admit(node: MembersContext, applicant: Applicant): Promise<{ node: string; members: Member[] }> {
  const { name, urls } = applicant;
  // Another node may have given the name away a moment ago.
  await greetAll(node);
  const store = await node.database.open();
  checkMember(store);
  checkName(store, applicant);
  const known = store.roster.find((member) => member.name === name);
  if (!known?.version || String(known.urls) !== String(urls)) {
    await checkReachable(node, store, applicant);
    await mergeRoster(store, [{ name, urls, version: (known?.version ?? 0) + 1, retired: false }]);
    await greetAll(node);
    node.log.info(`node ${name} has joined, at ${urls.join(', ')}`);
  }
  const after = await node.database.open();
  checkName(after, applicant);
  return { node: after.name, members: after.roster };
}
