import PQueue from 'p-queue';
import { Counter, type Registry } from 'prom-client';
import * as v from 'valibot';
import { messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import type { Logger } from '../shared/base/log.ts';
import { check } from '../shared/base/values.ts';
import { FileEvent, IndexName, RunEvent } from '../shared/protocol/events.ts';
import { parseJson } from '../shared/protocol/json.ts';
import { type SearchIndex, setAside } from '../shared/search/search-index.ts';
import type { Texts } from './texts.ts';
import { Writer } from './writer.ts';

const NamesAnIndex = v.object({ meta: v.object({ index: v.nullable(IndexName) }) });

/** Applies messages to the index, from whatever brings them. It keeps nothing, so any number may run. */
export class Indexer {
  readonly #index: SearchIndex;
  readonly #texts: Texts;
  readonly #writer: Writer;
  readonly #log: Logger;
  readonly #pool = new PQueue({ concurrency: limits.indexedAtOnce });
  readonly #messages: Counter;
  #trouble: string | undefined;

  constructor(index: SearchIndex, texts: Texts, log: Logger, registry: Registry) {
    this.#index = index;
    this.#texts = texts;
    this.#writer = new Writer(index);
    this.#log = log;
    this.#messages = new Counter({
      name: 'dropmesh_indexer_messages_total',
      help: 'Messages taken. The outcome is applied, set_aside, or postponed for another try.',
      labelNames: ['outcome'],
      registers: [registry],
    });
  }

  /** Resolves once the index has the change, or the message is set aside. It throws if the message must come again. */
  take(message: Buffer): Promise<void> {
    return this.#pool.add(async () => {
      try {
        const reason = await this.#apply(message);
        if (reason) await setAside(this.#index, message, reason);
        if (reason) this.#log.warn(`a message is set aside: ${reason}`);
        this.#messages.inc({ outcome: reason ? 'set_aside' : 'applied' });
        if (this.#trouble) this.#log.info('indexing goes on');
        this.#trouble = undefined;
      } catch (error) {
        this.#messages.inc({ outcome: 'postponed' });
        if (!this.#trouble) this.#log.warn(`indexing waits: ${messageOf(error)}`);
        this.#trouble = messageOf(error);
        throw error;
      }
    });
  }

  /** Resolves with why the message is of no use, if so. */
  async #apply(message: Buffer): Promise<string | undefined> {
    let event: FileEvent;
    try {
      const parsed = parseJson(message);
      // A webhook gets these too, and a run has nothing to index.
      if (v.is(RunEvent, parsed)) return undefined;
      event = check(FileEvent, parsed);
      check(NamesAnIndex, event);
    } catch (error) {
      return messageOf(error);
    }
    const { value: file, meta } = event;
    const entry = { id: file.id, indexedAt: Date.now() };
    const fetched =
      meta.message_type === 'unindex' || file.state === 'deleted' ? { deleted: true } : await this.#texts.fetch(file);
    if ('deleted' in fetched) return this.#writer.write('deleted', entry, meta.index);
    if ('text' in fetched) return this.#writer.write('stored', { ...entry, file, text: fetched.text }, meta.index);
    if (fetched.known) await this.#writer.write('unread', { ...entry, file }, meta.index);
    return `its bytes cannot be read: ${fetched.refusal}`;
  }
}
