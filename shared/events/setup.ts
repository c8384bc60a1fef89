import { DropmeshError } from '../base/errors.ts';
import { SearchIndex } from '../search/search-index.ts';
import type { Destination } from './channels.ts';
import { Kafka } from './kafka.ts';
import { kafkaDestination } from './kafka-destination.ts';
import type { EventOptions } from './options.ts';
import { webhookDestination } from './webhook.ts';

/** By their targets in the outbox. A webhook goes by its place, so that its messages follow it to a new URL. */
export function destinationsOf(
  { kinds, webhooks, webhookSecret, kafka, topicPrefix }: EventOptions,
  secretLabel: string,
): Map<string, Destination> {
  const destinations = new Map<string, Destination>();
  for (const [i, url] of webhooks.entries()) {
    if (!webhookSecret)
      throw new DropmeshError('bad_request', `a webhook needs ${secretLabel}; make one with: openssl rand -base64 32`);
    destinations.set(`webhook:${i + 1}`, webhookDestination(`webhook:${i + 1}`, url, webhookSecret));
  }
  return kafka ? destinations.set('kafka', kafkaDestination(new Kafka(kafka, topicPrefix, kinds))) : destinations;
}

export function searchIndexOf({ indexUrl, topicPrefix }: EventOptions): SearchIndex | undefined {
  return indexUrl && new SearchIndex(indexUrl, topicPrefix);
}
