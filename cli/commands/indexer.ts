import * as v from 'valibot';
import { DropmeshClient } from '../../client/index.ts';
import { consume } from '../../indexer/consumer.ts';
import { DocumentReader } from '../../indexer/documents/reader.ts';
import { Indexer } from '../../indexer/indexer.ts';
import { indexerRoutes } from '../../indexer/routes.ts';
import { Texts } from '../../indexer/texts.ts';
import { serve } from '../../node/server.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { KiB, limits } from '../../shared/base/limits.ts';
import { createLogger } from '../../shared/base/log.ts';
import { digits, size } from '../../shared/base/values.ts';
import { Kafka } from '../../shared/events/kafka.ts';
import { processRegistry } from '../../shared/metrics/scrape.ts';
import { SearchIndex } from '../../shared/search/search-index.ts';
import { defineCommand, type Flags, usageError } from '../flags/command.ts';
import { channelFlags, eventOptionsOf } from '../flags/events.ts';
import { commonFlags, nodesFlag, Text } from '../flags/flags.ts';
import { stopped, stopSignal } from '../signals.ts';

const webhookPort = 7480;

const flags = {
  ...nodesFlag,
  ...channelFlags,
  group: { schema: v.optional(Text), value: 'NAME', help: 'The consumer group (default PREFIX.indexer)' },
  'text-limit': {
    schema: size(KiB, limits.indexedTextBytes),
    value: 'SIZE',
    default: '8MiB',
    help: "How much of each file's text is indexed",
  },
  port: {
    schema: v.optional(digits(1, 65535)),
    value: 'PORT',
    help: `For the webhook, /health and /metrics (default ${webhookPort}; with --kafka, none)`,
  },
  host: { schema: Text, value: 'HOST', default: '127.0.0.1', help: 'The address to listen on' },
  ...commonFlags,
} satisfies Flags;

export const command = defineCommand({
  usage: 'indexer --nodes URL,URL --index-url URL [--kafka HOST:PORT]',
  about: 'Keeps the search index up to date, from Kafka or as the receiver of a webhook. Several may share the work.',
  flags,
  async run(options) {
    const { kafka, webhookSecret, indexUrl, topicPrefix } = eventOptionsOf(options);
    const { nodes, token, host, port = kafka ? undefined : webhookPort, group = `${topicPrefix}.indexer` } = options;
    if (!indexUrl) throw usageError('--index-url is required');
    if (!kafka && !webhookSecret)
      throw usageError('events must come from --kafka, or with DROPMESH_WEBHOOK_SECRET from a webhook');
    const log = await createLogger('indexer', options['log-level']);
    const [registry, signal] = [processRegistry(), stopSignal()];
    const index = new SearchIndex(indexUrl, topicPrefix);
    const clients = nodes.map((url) => new DropmeshClient({ url, token, timeoutMs: limits.webhookMs / 2 }));
    const documents = new DocumentReader();
    const texts = new Texts(clients, documents, options['text-limit']);
    const indexer = new Indexer(index, texts, log, registry);
    // So that a search has something to answer from before the first file. That file would make it too.
    await index.ensureLive().catch((error) => log.warn(messageOf(error)));
    const close = port ? await serve(indexerRoutes(indexer, webhookSecret, log, registry), { host, port }) : undefined;
    if (port) log.info(`listening on http://${host}:${port}${webhookSecret ? '/events' : ''}`);
    await (kafka ? consume({ kafka: new Kafka(kafka, topicPrefix), group, indexer, log, signal }) : stopped(signal));
    await close?.();
    documents.close();
    return 0;
  },
});
