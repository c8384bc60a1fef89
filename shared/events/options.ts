import * as v from 'valibot';
import { section } from '../base/values.ts';
import { ExternalUrl } from '../http/client/external-url.ts';
import { EventKind } from '../protocol/events.ts';
import { WebhookSecret } from './signature.ts';

export const Broker = v.pipe(
  v.string(),
  v.regex(/^([\w.-]+|\[[\da-f:]+\]):\d{1,5}$/i, 'must read host:9092,host:9092'),
);

export const TopicPrefix = v.pipe(
  v.string(),
  v.regex(/^[a-z0-9][\w.-]{0,99}$/i, 'must be up to 100 letters, digits, dots, dashes or underscores'),
);

export const SaslMechanism = v.pipe(
  v.string(),
  v.toUpperCase(),
  v.picklist(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'], 'must be plain, scram-sha-256 or scram-sha-512'),
);

const KafkaOptions = section({
  brokers: v.pipe(v.array(Broker), v.nonEmpty('must not be empty')),
  tls: v.optional(v.boolean(), false),
  sasl: v.optional(section({ mechanism: SaslMechanism, username: v.string(), password: v.string() })),
});
export type KafkaOptions = v.InferOutput<typeof KafkaOptions>;

export const defaultTopicPrefix = 'dropmesh';

export const EventOptions = section({
  kinds: v.optional(v.pipe(v.array(EventKind), v.nonEmpty('must have file or run')), ['file']),
  webhooks: v.optional(v.array(ExternalUrl), []),
  webhookSecret: v.optional(WebhookSecret),
  kafka: v.optional(KafkaOptions),
  topicPrefix: v.optional(TopicPrefix, defaultTopicPrefix),
  indexUrl: v.optional(ExternalUrl),
});
export type EventOptions = v.InferOutput<typeof EventOptions>;
