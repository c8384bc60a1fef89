import ms from 'ms';
import * as v from 'valibot';
import { limits } from '../../shared/base/limits.ts';
import { digits } from '../../shared/base/values.ts';
import { defaultPeerSettings, LockLease, PeerConnect, PeerTimeout } from '../../shared/mesh/settings.ts';
import { NodeName, NodeUrl, NodeUrls, Secret } from '../../shared/protocol/file.ts';
import type { MeshOptions } from '../../shared/store/members.ts';
import { type Flags, usageError, type Values } from './command.ts';
import type { Config } from './config.ts';
import { bandwidthFlag, Switch, spacedListOf } from './flags.ts';

const Peer = v.pipe(
  v.string(),
  v.includes('=', 'must read name=URL,name=URL'),
  v.transform((text) => ({
    name: text.slice(0, text.indexOf('=')),
    urls: text.slice(text.indexOf('=') + 1).split('|'),
  })),
  v.object({ name: NodeName, urls: NodeUrls }),
);

/** Who the other nodes are, and how this one calls them. */
export const meshFlags = {
  peers: {
    schema: spacedListOf(Peer),
    value: 'NAME=URL,...',
    list: true,
    help: "The nodes, and this one's own URL. NAME=URL|URL gives a node several",
  },
  join: { schema: v.optional(NodeUrl), value: 'URL', help: 'Join the mesh of the node at this URL' },
  advertise: {
    schema: v.pipe(spacedListOf(NodeUrl), v.maxLength(limits.peerUrls, `must have at most ${limits.peerUrls} URLs`)),
    value: 'URL,URL',
    list: true,
    help: 'Where the other nodes reach this one',
  },
  'peer-enabled': { schema: Switch, value: 'BOOLEAN', default: 'true', help: 'Whether peers are called at all' },
  'peer-token': {
    schema: v.optional(Secret),
    value: 'SECRET',
    secret: true,
    help: "The token to show to peers (default this node's own)",
  },
  'peer-proxy': { schema: Switch, help: 'Call peers through HTTP_PROXY or HTTPS_PROXY' },
  ...bandwidthFlag,
  'peer-pool': {
    schema: digits(1, limits.connections),
    value: 'N',
    default: String(defaultPeerSettings.pool),
    help: "Idle connections kept to each of a peer's URLs",
  },
  'peer-timeout': { schema: PeerTimeout, value: 'TIME', default: '60s', help: 'How long a call to a peer may take' },
  'peer-connect': {
    schema: PeerConnect,
    value: 'WHEN',
    default: defaultPeerSettings.connect,
    help: 'Call a peer from the start, or once it has announced itself: start or announce',
  },
  'lock-lease': {
    schema: LockLease,
    value: 'TIME',
    default: ms(defaultPeerSettings.lockLeaseMs),
    help: 'How long a lock lasts, unless its request says',
  },
} satisfies Flags;

/** What the configuration file says of a peer goes before the flags. */
export function meshOptionsOf(name: string, flags: Values<typeof meshFlags>, config: Config['peers']): MeshOptions {
  const { join, advertise } = flags;
  if (join && advertise.length === 0)
    throw usageError('--join needs --advertise URL: where the other nodes reach this one');
  const addresses = new Map(Object.entries(config).flatMap(([name, { urls }]) => (urls ? [[name, urls]] : [])));
  if (advertise.length > 0) addresses.set(name, advertise);
  return {
    name,
    joining: join !== undefined,
    peers: [
      ...flags.peers.filter((peer) => !addresses.has(peer.name)),
      ...[...addresses].map(([name, urls]) => ({ name, urls })),
    ],
    peerSettings: {
      defaults: {
        enabled: flags['peer-enabled'],
        token: flags['peer-token'],
        bandwidth: flags.bandwidth,
        proxy: flags['peer-proxy'],
        pool: flags['peer-pool'],
        timeoutMs: flags['peer-timeout'],
        connect: flags['peer-connect'],
        lockLeaseMs: flags['lock-lease'],
      },
      byName: new Map(Object.entries(config)),
    },
  };
}
