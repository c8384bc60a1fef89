import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { insertNew } from '../base/mongo-insert.ts';
import type { Member } from '../protocol/members-service.ts';
import { core } from './collections.ts';
import type { MetaDoc } from './documents.ts';
import { pendingIndex } from './setup.ts';
import type { Peer, PeerAddress, PeerSettings, Store } from './store.ts';

export interface AllPeerSettings {
  defaults: PeerSettings;
  byName: Map<string, Partial<PeerSettings>>;
}

export function settingsOf({ defaults, byName }: AllPeerSettings, name: string): PeerSettings {
  const own = byName.get(name);
  return own ? { ...defaults, ...own } : defaults;
}

export interface MeshOptions {
  name: string;
  /** As flags and the configuration file name them. This node's own entry says where the others reach it. */
  peers: PeerAddress[];
  peerSettings: AllPeerSettings;
  /** The node is meant to join a mesh, so it must not take itself for a whole one. */
  joining?: boolean;
}

function peerOf({ name, urls }: PeerAddress, docs: MetaDoc[], { name: own, peerSettings }: MeshOptions): Peer {
  const peer: Peer = {
    ...docs.find(({ _id }) => _id === `peer:${name}`),
    name,
    urls,
    settings: settingsOf(peerSettings, name),
  };
  if (!peer.settings.enabled) peer.closed = `node ${name} is not enabled in the settings of node ${own}`;
  else if (peer.settings.connect === 'announce' && !peer.storeId)
    peer.closed = `node ${name} has not announced itself yet`;
  return peer;
}

/** The mesh as this node sees it: its flags say where a node is, and its store says who has joined and who is retired. */
export function meshOf(options: MeshOptions, docs: MetaDoc[]): Pick<Store, 'peers' | 'roster' | 'outside'> {
  const known = new Map(docs.flatMap(({ member }) => (member ? [[member.name, member]] : [])));
  const addresses = new Map<string, PeerAddress>(known);
  for (const address of options.peers) {
    addresses.set(address.name, address);
    const stored = known.get(address.name);
    if (!stored?.version && !stored?.retired) known.set(address.name, { ...address, version: 0, retired: false });
  }
  const peers = [...addresses.values()]
    .filter(({ name }) => name !== options.name && !known.get(name)?.retired)
    .map((address) => peerOf(address, docs, options));
  const own = known.get(options.name);
  const joining = options.joining && !(own?.version && known.size > 1);
  const outside = own?.retired ? 'retired' : joining ? 'joining' : undefined;
  return { peers, roster: [...known.values()], outside };
}

/** A node outside the mesh would take its own copy for a majority, or keep one where nobody looks. */
export function checkMember({ name, outside }: Store): void {
  if (outside === 'retired') throw new DropmeshError('retired', `node ${name} has been retired from its mesh`);
  if (outside) throw new DropmeshError('busy', `node ${name} has not joined its mesh yet`);
}

/** A total order, so that all stores settle on the same entry whatever they hear first. */
function beats(news: Member, known: Member): boolean {
  if (news.retired || known.retired) return !known.retired;
  return news.version === known.version
    ? news.version > 0 && String(news.urls) < String(known.urls)
    : news.version > known.version;
}

async function saveMember({ [core]: { meta } }: Store, member: Member, moved: boolean): Promise<void> {
  const _id = `member:${member.name}`;
  while ((await insertNew(meta, [{ _id, member }])).size > 0) {
    const stored = (await meta.findOne({ _id }))?.member;
    if (stored && !beats(member, stored) && !(moved && !stored.version && !stored.retired)) return;
    const unchanged = { _id, 'member.version': stored?.version, 'member.urls': stored?.urls, 'member.retired': false };
    if ((await meta.updateOne(unchanged, { $set: { member } })).matchedCount > 0) return;
  }
}

/**
 * Keeps what is new in a roster that `sender` gave. Only a node that has joined keeps the entries from other nodes'
 * flags: for the rest, their own flags decide. Resolves with whether anything was new.
 */
export async function mergeRoster(store: Store, members: Member[], sender?: string): Promise<boolean> {
  const joined = [...store.roster, ...members].some(({ name, version }) => name === store.name && version > 0);
  // A node knows best where it has moved to.
  const hasMoved = (news: Member, known: Member): boolean =>
    news.name === sender && !known.version && !known.retired && String(news.urls) !== String(known.urls);
  const fresh = members.filter((news) => {
    const known = store.roster.find(({ name }) => name === news.name);
    if (!news.retired && (news.urls.length === 0 || (!news.version && !joined))) return false;
    return !known || beats(news, known) || hasMoved(news, known);
  });
  // This node's own entry goes last: a crash must not leave it a member that knows only a part of the mesh.
  fresh.sort((a, b) => Number(a.name === store.name) - Number(b.name === store.name));
  for (const member of fresh) await saveMember(store, member, member.name === sender);
  return fresh.length > 0;
}

export function retiredNames({ roster }: Store): string[] {
  return roster.filter(({ retired }) => retired).map(({ name }) => name);
}

/** Drops one page of what was still to be sent to retired nodes. Resolves with whether there may be more. */
export async function forgetRetired(store: Store): Promise<boolean> {
  const names = retiredNames(store);
  if (names.length === 0) return false;
  let more = false;
  for (const { collectionName } of [store[core].fragments, store[core].files]) {
    const collection = store[core].db.collection<{ _id: string; pending: string[] }>(collectionName);
    const options = { hint: pendingIndex, limit: limits.page, projection: { _id: 1 } };
    const ids = (await collection.find({ pending: { $in: names } }, options).toArray()).map(({ _id }) => _id);
    if (ids.length > 0)
      await collection.updateMany({ _id: { $in: ids } }, { $pullAll: { pending: names } }, store.lazily);
    more ||= ids.length === limits.page;
  }
  await store[core].files.updateMany({ conflicts: { $in: names } }, { $pullAll: { conflicts: names } }, store.lazily);
  return more;
}
