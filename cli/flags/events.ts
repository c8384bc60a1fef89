import * as v from 'valibot';
import {
  Broker,
  defaultTopicPrefix,
  type EventOptions,
  SaslMechanism,
  TopicPrefix,
} from '../../shared/events/options.ts';
import { WebhookSecret } from '../../shared/events/signature.ts';
import { ExternalUrl } from '../../shared/http/client/external-url.ts';
import { EventKind } from '../../shared/protocol/events.ts';
import { type Flags, usageError, type Values } from './command.ts';
import { listOf, Switch, spacedListOf, Text } from './flags.ts';

/** What the nodes and the indexers have in common. */
export const channelFlags = {
  'webhook-secret': {
    schema: v.optional(WebhookSecret),
    value: 'SECRET',
    secret: true,
    help: 'Signs the webhooks; best set as DROPMESH_WEBHOOK_SECRET',
  },
  kafka: {
    schema: spacedListOf(Broker),
    value: 'HOST:PORT,...',
    list: true,
    help: 'The Kafka brokers that carry the events',
  },
  'kafka-tls': { schema: Switch, help: 'Speak TLS to them' },
  'kafka-sasl': { schema: v.optional(SaslMechanism), value: 'NAME', help: 'plain, scram-sha-256 or scram-sha-512' },
  'kafka-username': { schema: v.optional(Text), value: 'NAME', help: 'For SASL' },
  'kafka-password': {
    schema: v.optional(Text),
    value: 'SECRET',
    secret: true,
    help: 'Best set as DROPMESH_KAFKA_PASSWORD',
  },
  'topic-prefix': {
    schema: TopicPrefix,
    value: 'NAME',
    default: defaultTopicPrefix,
    help: "Names this deployment's topics and index",
  },
  'index-url': {
    schema: v.optional(ExternalUrl),
    value: 'URL',
    secret: true,
    help: 'OpenSearch or Elasticsearch, for search',
  },
} satisfies Flags;

export const eventFlags = {
  webhook: {
    // A URL may have commas of its own.
    schema: listOf(ExternalUrl, /[\s,]+(?=https?:)/i),
    value: 'URL,URL',
    list: true,
    secret: true,
    help: 'Post an event here when a file is safe, and when it is deleted',
  },
  events: {
    schema: v.pipe(spacedListOf(EventKind), v.nonEmpty('must have file or run')),
    value: 'KIND,KIND',
    default: 'file',
    list: true,
    help: 'What to send events about: file, run or both',
  },
  ...channelFlags,
} satisfies Flags;

export function eventOptionsOf(flags: Values<typeof channelFlags> & Partial<Values<typeof eventFlags>>): EventOptions {
  const { kafka: brokers, 'kafka-sasl': mechanism, 'kafka-username': username, 'kafka-password': password } = flags;
  const sasl = mechanism && username && password ? { mechanism, username, password } : undefined;
  if (!sasl && (mechanism || username || password))
    throw usageError('--kafka-sasl, --kafka-username and DROPMESH_KAFKA_PASSWORD go together');
  return {
    kinds: flags.events ?? ['file'],
    webhooks: flags.webhook ?? [],
    webhookSecret: flags['webhook-secret'],
    kafka: brokers.length > 0 ? { brokers, tls: flags['kafka-tls'], sasl } : undefined,
    topicPrefix: flags['topic-prefix'],
    indexUrl: flags['index-url'],
  };
}
