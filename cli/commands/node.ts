import ms from 'ms';
import * as v from 'valibot';
import { DropmeshClient } from '../../client/index.ts';
import { refuseInXml } from '../../functions/s3/errors.ts';
import { createS3 } from '../../functions/s3/index.ts';
import { closeNodeContext, defaultSettings, openNodeContext } from '../../node/context.ts';
import { assemble, functionNames } from '../../node/functions.ts';
import { join } from '../../node/join.ts';
import { loadPlugins } from '../../node/plugins.ts';
import { serve } from '../../node/server.ts';
import { addOwnTaskTypes } from '../../node/task-types.ts';
import { limits } from '../../shared/base/limits.ts';
import { createLogger } from '../../shared/base/log.ts';
import { digits, duration, formatSize, size } from '../../shared/base/values.ts';
import { BlobTarget } from '../../shared/blobs/target.ts';
import { isLoopback } from '../../shared/http/loopback.ts';
import { Network } from '../../shared/http/networks.ts';
import { greetAll } from '../../shared/mesh/greet.ts';
import { NodeName, Producer, Secret } from '../../shared/protocol/file.ts';
import type { PeerAddress } from '../../shared/store/store.ts';
import { blobFlags, blobSettingsOf } from '../flags/blobs.ts';
import { defineCommand, type Flags, usageError, type Values } from '../flags/command.ts';
import { readConfig } from '../flags/config.ts';
import { eventFlags, eventOptionsOf } from '../flags/events.ts';
import {
  accessFlags,
  checkRetention,
  commonFlags,
  extensionFlags,
  listOf,
  Switch,
  spacedListOf,
  storageFlags,
  Text,
} from '../flags/flags.ts';
import { meshFlags, meshOptionsOf } from '../flags/mesh.ts';
import { stopped, stopSignal } from '../signals.ts';

const IngestToken = v.pipe(
  v.string(),
  v.includes(':', 'must read producer:secret,producer:secret'),
  v.transform((text) => ({ producer: text.slice(0, text.indexOf(':')), secret: text.slice(text.indexOf(':') + 1) })),
  v.object({ producer: Producer, secret: Secret }),
);

const flags = {
  name: { schema: NodeName, value: 'NAME', help: "This node's name" },
  mongo: {
    schema: v.pipe(v.string(), v.regex(/^mongodb(\+srv)?:\/\/./, 'must start with mongodb://')),
    value: 'URI',
    secret: true,
    help: "Its MongoDB. The database is the URI's, else dropmesh_NAME",
  },
  port: { schema: digits(1, 65535), value: 'PORT', default: '7400', help: 'The port to listen on' },
  's3-port': { schema: v.optional(digits(1, 65535)), value: 'PORT', help: 'Serve the read side of S3 on this port' },
  host: { schema: Text, value: 'HOST', default: '127.0.0.1', help: 'The address to listen on' },
  ...meshFlags,
  functions: {
    schema: listOf(v.picklist(functionNames, `must be among ${functionNames.join(', ')}`)),
    value: 'NAME,NAME',
    list: true,
    help: `Serve only some of ${functionNames.join(', ')}`,
  },
  'max-fragment': {
    schema: size(1, limits.fragmentBytes),
    value: 'SIZE',
    default: formatSize(defaultSettings.maxFragmentBytes).replace(' ', ''),
    help: 'The largest fragment to take from a producer',
  },
  'sync-batch': {
    schema: digits(1, limits.batchFragments),
    value: 'N',
    default: String(defaultSettings.syncBatch),
    help: 'Fragments in one batch of a tick',
  },
  'tick-time': {
    schema: duration(0, 30_000),
    value: 'TIME',
    default: ms(defaultSettings.tickMs),
    help: 'A tick starts no new step after this long',
  },
  lease: {
    schema: duration(300, 3_600_000),
    value: 'TIME',
    default: ms(defaultSettings.leaseMs),
    help: "How long a dead tick's lease blocks the next",
  },
  'outbox-attempts': {
    schema: digits(1, 1000),
    value: 'N',
    default: String(defaultSettings.outboxAttempts),
    help: 'Park a message that its target has refused this often',
  },
  ...extensionFlags,
  ...eventFlags,
  ...storageFlags,
  ...blobFlags,
  'blobs-if-new': {
    schema: v.optional(BlobTarget),
    value: 'TARGET',
    help: 'Stands for --blobs in a store that is first started with it; an older one keeps to MongoDB',
  },
  ...commonFlags,
  'old-token': {
    schema: v.optional(Secret),
    value: 'SECRET',
    secret: true,
    help: 'The last token, which works too while the mesh changes over to the new one',
  },
  'trust-proxy': { schema: Switch, help: "Take a caller's address from X-Forwarded-For" },
  'ingest-tokens': {
    schema: listOf(IngestToken),
    value: 'NAME:SECRET,...',
    list: true,
    secret: true,
    help: 'Tokens that may only send, each as one producer',
  },
  'hex-from': {
    schema: spacedListOf(Network),
    value: 'CIDR,CIDR',
    list: true,
    help: 'Take hex envelopes from these addresses without a token',
  },
  ...accessFlags,
  'tls-cert': { schema: v.optional(Text), value: 'FILE', help: 'Serve HTTPS with this certificate (PEM)' },
  'tls-key': { schema: v.optional(Text), value: 'FILE', help: 'And this key' },
} satisfies Flags;

type Options = Values<typeof flags>;

function checkTogether(options: Options): void {
  const { token, host } = options;
  checkRetention(options);
  if (!token && !isLoopback(host) && !options['no-auth']) {
    throw usageError(`--host ${host} would let anyone read and delete files: set DROPMESH_TOKEN, or pass --no-auth`);
  }
  if (!token && options['hex-from'].length > 0)
    throw usageError('--hex-from needs DROPMESH_TOKEN; without one, every route is open');
  if (options['s3-port'] === options.port) throw usageError('--s3-port must differ from --port');
  if (!options['tls-cert'] !== !options['tls-key']) throw usageError('--tls-cert and --tls-key go together');
}

/** This process, unless its certificate is for another name or it serves only a part of the node. */
function ownUrl({ name, host, port, functions, 'tls-cert': tls }: Options, peers: PeerAddress[]): string {
  const address = /^(0\.0\.0\.0|::)$/.test(host) ? '127.0.0.1' : host.replace(/.*:.*/, '[$&]');
  const known = tls || functions.length > 0 ? peers.find((peer) => peer.name === name)?.urls[0] : undefined;
  return known ?? `${tls ? 'https' : 'http'}://${address}:${port}`;
}

export const command = defineCommand({
  usage: 'node --name a --mongo mongodb://127.0.0.1:27017 --port 7400 --peers b=URL,c=URL',
  about: 'Runs one process of a node. Any number of processes may serve the same node.',
  flags,
  async run(options) {
    checkTogether(options);
    const config = readConfig(options.config);
    const mesh = meshOptionsOf(options.name, options, config.peers);
    const { name, host, port, token, functions, 'tls-cert': cert, 'tls-key': key } = options;
    const node = await openNodeContext({
      url: ownUrl(options, mesh.peers),
      database: {
        ...mesh,
        uri: options.mongo,
        minFreeBytes: options['min-free'],
        noDelete: options['no-delete'],
        trashMs: options.trash,
        blobs: blobSettingsOf(options, options['blobs-if-new']),
      },
      events: eventOptionsOf(options),
      access: {
        token,
        oldToken: options['old-token'],
        trustProxy: options['trust-proxy'],
        hexFrom: options['hex-from'],
        ingestTokens: options['ingest-tokens'],
        readTokens: options['read-tokens'],
        anyHost: options['no-auth'],
      },
      settings: {
        maxFragmentBytes: options['max-fragment'],
        syncBatch: options['sync-batch'],
        tickMs: options['tick-time'],
        leaseMs: options.lease,
        retainMs: options.retain,
        auditRetainMs: options['audit-retain'],
        outboxAttempts: options['outbox-attempts'],
        scrubEveryMs: options['scrub-every'],
      },
      log: await createLogger(`node ${name}`, options['log-level']),
      stopping: stopSignal(),
      labels: { token: 'DROPMESH_TOKEN', peers: '--peers', mongo: '--mongo', webhookSecret: 'DROPMESH_WEBHOOK_SECRET' },
    });
    addOwnTaskTypes(node, config.tasks);
    await loadPlugins(node, options.plugin, name, (url) => new DropmeshClient({ url, token }));
    const tls = cert && key ? { cert, key } : undefined;
    const s3Port = options['s3-port'];
    // First, so that a node that is healthy serves both.
    const closeS3 = s3Port
      ? await serve(createS3(node), { host, port: s3Port, tls, flag: '--s3-port' }, refuseInXml)
      : undefined;
    const close = await serve(assemble(node, functions.length > 0 ? functions : undefined), { host, port, tls });
    node.log.info(`listening on ${tls ? 'https' : 'http'}://${host}:${port}`);
    if (options['hex-from'].length > 0)
      node.log.warn('the Java producer pads the end of most files with stale bytes; `dropmesh watch` does not');
    try {
      if (options.join) await join(node, options.join, options.advertise);
      // Peers that wait for this node to announce itself hear of it now. Ticks make up for a failure.
      await greetAll(node).catch(() => undefined);
      await stopped(node.stopping);
      return 0;
    } finally {
      await Promise.all([close(), closeS3?.()]);
      await Promise.race([closeNodeContext(node), stopped(AbortSignal.timeout(1000))]);
    }
  },
});
