import * as v from 'valibot';
import type { Plugin } from '../client/index.ts';
import { DropmeshClient } from '../client/index.ts';
import { closeNodeContext, defaultSettings, type NodeContext, openNodeContext } from '../node/context.ts';
import { plugIn } from '../node/plugins.ts';
import { addOwnTaskTypes, TasksConfig } from '../node/task-types.ts';
import { DropmeshError } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { createLogger, logLevels } from '../shared/base/log.ts';
import { check, integer, section } from '../shared/base/values.ts';
import { BlobKey } from '../shared/blobs/cipher.ts';
import { checkedBlobSettings } from '../shared/blobs/settings.ts';
import { BlobTarget } from '../shared/blobs/target.ts';
import { EventOptions } from '../shared/events/options.ts';
import { defaultPeerSettings } from '../shared/mesh/settings.ts';
import { ByteCount, NodeName, NodeUrl, Producer, Secret } from '../shared/protocol/file.ts';
import type { DropmeshNode, NodeOptions } from './options.ts';

const Options = section({
  name: NodeName,
  mongo: v.string(),
  peers: v.optional(v.array(v.object({ name: NodeName, url: NodeUrl })), []),
  token: v.optional(Secret),
  oldToken: v.optional(Secret),
  trustProxy: v.optional(v.boolean()),
  trashMs: v.optional(integer(0, limits.maxTrashMs)),
  auditRetainMs: v.optional(ByteCount, defaultSettings.auditRetainMs),
  ingestTokens: v.optional(v.array(v.object({ producer: Producer, secret: Secret }))),
  readTokens: v.optional(v.array(Secret)),
  noAuth: v.optional(v.boolean()),
  minFreeBytes: v.optional(ByteCount, limits.minFreeBytes),
  noDelete: v.optional(v.boolean(), false),
  blobs: v.optional(BlobTarget),
  coldBlobs: v.optional(BlobTarget),
  coldAfterMs: v.optional(ByteCount),
  blobKey: v.optional(BlobKey),
  plugins: v.optional(v.array(v.custom<Plugin>((plugin) => typeof plugin === 'function', 'must be a function')), []),
  tasks: TasksConfig,
  events: v.optional(EventOptions, {}),
  logLevel: v.optional(v.picklist(logLevels), 'warn'),
});

/** Users hold only a handle, so that the context stays free to change. */
const contexts = new WeakMap<DropmeshNode, NodeContext>();

export function contextOf(node: DropmeshNode): NodeContext {
  const context = contexts.get(node);
  if (!context) throw new DropmeshError('bad_request', 'a factory takes the result of `await openNode(...)`');
  return context;
}

export async function open(options: NodeOptions): Promise<DropmeshNode> {
  const {
    blobs: target,
    coldBlobs: coldTarget,
    coldAfterMs,
    blobKey: key,
    trashMs,
    auditRetainMs,
    ...rest
  } = check(Options, options);
  const { name, mongo, peers, minFreeBytes, noDelete, logLevel, noAuth, plugins, tasks, events, ...tokens } = rest;
  // We cannot see which address the host listens on, so loopback is no excuse here.
  if (!tokens.token && !noAuth)
    throw new DropmeshError('bad_request', 'anyone could read and delete files: set token, or noAuth');
  const closing = new AbortController();
  const context = await openNodeContext({
    url: peers.find((peer) => peer.name === name)?.url,
    database: {
      name,
      uri: mongo,
      peers: peers.map(({ name, url }) => ({ name, urls: [url] })),
      peerSettings: { defaults: defaultPeerSettings, byName: new Map() },
      minFreeBytes,
      noDelete,
      trashMs,
      blobs: checkedBlobSettings({ target, coldTarget, coldAfterMs, key }, ['blobs', 'coldBlobs', 'coldAfterMs']),
    },
    events,
    access: { ...tokens, anyHost: noAuth },
    settings: { ...defaultSettings, auditRetainMs },
    log: await createLogger(`node ${name}`, logLevel),
    stopping: closing.signal,
    labels: { token: 'token', peers: 'peers', mongo: 'mongo', webhookSecret: 'events.webhookSecret' },
  });
  const node: DropmeshNode = {
    close() {
      closing.abort();
      return closeNodeContext(context);
    },
  };
  addOwnTaskTypes(context, tasks);
  try {
    for (const plugin of plugins)
      await plugIn(context, plugin, name, (url) => new DropmeshClient({ url, token: tokens.token }));
  } catch (error) {
    await node.close();
    throw error;
  }
  contexts.set(node, context);
  return node;
}
