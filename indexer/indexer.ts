import PQueue from 'p-queue';
import { Counter, type Registry } from 'prom-client';
import * as v from 'valibot';
import { messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import type { Logger } from '../shared/base/log.ts';
import { check } from '../shared/base/values.ts';
import { FileEvent, IndexName, RunEvent } from '../shared/protocol/events.ts';
import { sha256 } from '../shared/protocol/file.ts';
import { parseJson } from '../shared/protocol/json.ts';
import { type SearchIndex, setAside } from '../shared/search/search-index.ts';
import { kindByName } from './documents/kinds.ts';
import type { Texts } from './texts.ts';
import { Writer } from './writer.ts';

const NamesAnIndex = v.object({ meta: v.object({ index: v.nullable(IndexName) }) });

/** A string says why the message is of no use. A webhook gets the events of runs too, which have nothing to index. */
function eventOf(message: Buffer): FileEvent | string | undefined {
  try {
    const parsed = parseJson(message);
    if (v.is(RunEvent, parsed)) return undefined;
    const event = check(FileEvent, parsed);
    check(NamesAnIndex, event);
    return event;
  } catch (error) {
    return messageOf(error);
  }
}

function isLarge({ value: { size, filename }, meta }: FileEvent): boolean {
  return meta.message_type !== 'unindex' && ((size ?? 0) > limits.smallTextBytes || Boolean(kindByName(filename)));
}

/** Applies messages to the index, from whatever brings them. It stores nothing, so any number may run. */
export class Indexer {
  readonly #index: SearchIndex;
  readonly #texts: Texts;
  readonly #writer: Writer;
  readonly #log: Logger;
  readonly #small = new PQueue({ concurrency: limits.indexedAtOnce });
  readonly #large = new PQueue({ concurrency: limits.largeIndexedAtOnce });
  /** By the message's hash: the large ones under way, and the slow ones that have just ended. */
  readonly #taken = new Map<string, Promise<void>>();
  readonly #messages: Counter;
  readonly #files: Counter;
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
    this.#files = new Counter({
      name: 'dropmesh_indexer_files_total',
      help: 'Files indexed. Their text is whole, cut, missing from a document, or none in a binary file.',
      labelNames: ['text'],
      registers: [registry],
    });
  }

  /** Resolves once the index has the change, or the message is set aside. It throws if the message must come again. */
  take(message: Buffer): Promise<void> {
    const event = eventOf(message);
    const work = (): Promise<void> => this.#take(message, event);
    if (typeof event !== 'object' || !isLarge(event)) return this.#small.add(work);
    // A webhook's sender gives up on a slow answer and asks again. It must find the work done, or it would never end.
    const [key, startedAt] = [sha256(message), performance.now()];
    const known = this.#taken.get(key);
    if (known) return known;
    const taking = this.#large.add(work);
    const forget = (): boolean => this.#taken.delete(key);
    this.#taken.set(key, taking);
    taking.then(
      () =>
        performance.now() - startedAt > limits.briefMs ? setTimeout(forget, limits.holderWaitMs).unref() : forget(),
      forget,
    );
    return taking;
  }

  async #take(message: Buffer, event: FileEvent | string | undefined): Promise<void> {
    try {
      const reason = typeof event === 'object' ? await this.#apply(event) : event;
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
  }

  /** Resolves with why the message is of no use, if so. */
  async #apply({ value: file, meta }: FileEvent): Promise<string | undefined> {
    const entry = { id: file.id, indexedAt: Date.now() };
    const fetched =
      meta.message_type === 'unindex' || file.state === 'deleted' ? { deleted: true } : await this.#texts.fetch(file);
    if ('deleted' in fetched) return this.#writer.write('deleted', entry, meta.index);
    if ('content' in fetched) {
      const { text, textCut, textMissing } = fetched.content;
      const refusal = await this.#writer.write('stored', { ...entry, file, ...fetched.content }, meta.index);
      this.#files.inc({ text: textMissing ? 'missing' : textCut ? 'cut' : text === undefined ? 'none' : 'whole' });
      return refusal;
    }
    const textMissing = 'no node could give its bytes';
    if (fetched.known) await this.#writer.write('unread', { ...entry, file, textMissing }, meta.index);
    return `its bytes cannot be read: ${fetched.refusal}`;
  }
}
