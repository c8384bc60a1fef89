import { limits } from '../base/limits.ts';
import type { ExternalAddress } from '../http/client/external-url.ts';
import type { EventsStatus } from '../protocol/events.ts';
import { sha256 } from '../protocol/file.ts';
import type { FileInfo } from '../protocol/listings.ts';
import { indexExists, noIndex, SearchEngine } from './engine.ts';

/** What the index has of a file's bytes. Entries of the first release lack `textCut`. */
export interface Content {
  text?: string;
  textCut?: boolean;
  textMissing?: string;
}

/** A file in the index. A deleted one stays as a document without `file`, or a late message could bring it back. */
export interface Entry extends Content {
  id: string;
  indexedAt: number;
  file?: FileInfo;
}

/** A file never changes, so the engine's own versions put every write in its place, in whatever order they come. */
export const versions = { unread: 1, stored: 2, deleted: 3 };

const words = { type: 'text', analyzer: 'words' };
const exact = { type: 'keyword', ignore_above: 1024 };

/** The standard tokenizer keeps report_2026.pdf, 31,770123 and l'architecture each in one piece. */
const joints = "[_.:,;'‘’]";

const layout = {
  /** Raised whenever a reindex would find more. */
  version: 2,
  settings: {
    auto_expand_replicas: '0-1',
    analysis: {
      char_filter: { joints: { type: 'pattern_replace', pattern: joints, replacement: ' ' } },
      // asciifolding knows only accents that are one character with their letter, and macOS writes them apart.
      filter: { accents: { type: 'pattern_replace', pattern: '[\\u0300-\\u036f]', replacement: '' } },
      analyzer: {
        words: { tokenizer: 'standard', char_filter: ['joints'], filter: ['lowercase', 'accents', 'asciifolding'] },
      },
    },
  },
  properties: {
    id: exact,
    indexedAt: { type: 'date' },
    // With the offsets stored, a snippet needs no second analysis of the text, which engines limit.
    text: { ...words, index_options: 'offsets' },
    file: {
      properties: {
        filename: { ...words, fields: { exact } },
        producer: { ...words, fields: { exact } },
        sha256: exact,
        size: { type: 'long' },
        ...Object.fromEntries(
          ['timestamp', 'mtime', 'storedAt'].map((name) => [name, { type: 'date', ignore_malformed: true }]),
        ),
      },
    },
  },
};

/** What marks an index as ours: the alias that it is for, and the task that made it. */
interface Ownership {
  alias: string;
  task?: string;
  layout?: number;
}

interface Description {
  mappings: { _meta?: { dropmesh?: Ownership } };
  settings: { index: { blocks?: { write?: string } } };
}

/** The indexes of one deployment. The alias names the one that answers. */
export class SearchIndex {
  readonly engine: SearchEngine;
  readonly alias: string;

  constructor(address: ExternalAddress, prefix: string) {
    this.engine = new SearchEngine(address);
    this.alias = `${prefix.toLowerCase()}-files`;
  }

  async live(alias = this.alias): Promise<string | undefined> {
    return Object.keys((await this.engine.request<object>('GET', `/_alias/${alias}`, { unless: ['404'] })) ?? {})[0];
  }

  async create(name: string, task?: string, aliases?: object): Promise<void> {
    const { settings, properties } = layout;
    const mappings = {
      dynamic: false,
      properties,
      _meta: { dropmesh: { alias: this.alias, task, layout: layout.version } satisfies Ownership },
    };
    await this.engine.request('PUT', `/${name}`, { body: { settings, mappings, aliases } });
  }

  /** Makes an index for the alias if it has none. Of several that try at once, the engine lets one be written to. */
  async ensureLive(): Promise<void> {
    if (await this.live()) return;
    const name = `${this.alias}-${new Date().toISOString().replace(/\D/g, '')}`;
    await this.create(name, undefined, { [this.alias]: { is_write_index: true } }).catch(async (error) => {
      if (!(await this.live())) throw error;
    });
  }

  async isOutdated(): Promise<boolean> {
    const request = { query: { filter_path: '*.mappings._meta' }, timeoutMs: limits.briefMs };
    const reply = await this.engine.request<Record<string, Description>>('GET', `/${this.alias}/_mapping`, request);
    return Object.values(reply).some(({ mappings }) => (mappings._meta?.dropmesh?.layout ?? 1) < layout.version);
  }

  /** Undefined if there is no such index. `task` is set only if a reindex of this deployment made it. */
  async describe(name: string): Promise<{ task?: string; retired: boolean } | undefined> {
    const reply = await this.engine.request<Record<string, Description>>('GET', `/${name}`, { unless: [noIndex] });
    if (!reply) return undefined;
    const ownership = reply[name]?.mappings._meta?.dropmesh;
    return {
      task: ownership?.alias === this.alias ? ownership.task : undefined,
      retired: reply[name]?.settings.index.blocks?.write === 'true',
    };
  }
}

type SetAside = NonNullable<EventsStatus['setAside']>;

function pathOf({ alias }: SearchIndex): string {
  return `/${alias}.set-aside`;
}

/** Keeps a message that the indexer cannot use, once however often it comes. */
export async function setAside(index: SearchIndex, message: Buffer, reason: string): Promise<void> {
  const mappings = { dynamic: false, properties: { at: { type: 'date' } } };
  const body = { settings: { auto_expand_replicas: '0-1' }, mappings };
  await index.engine.request('PUT', pathOf(index), { body, unless: [indexExists] });
  const entry = {
    at: new Date().toISOString(),
    reason,
    message: message.toString('utf8', 0, 4 * limits.filenameBytes),
  };
  await index.engine.request('PUT', `${pathOf(index)}/_doc/${sha256(message)}`, { body: entry });
}

export async function readSetAside(index: SearchIndex): Promise<SetAside> {
  type Reply = { hits: { total: { value: number }; hits: { _source: SetAside['latest'][number] }[] } };
  const body = { size: limits.channelHistory, sort: { at: 'desc' }, track_total_hits: true };
  const request = { body, unless: [noIndex], timeoutMs: limits.briefMs };
  const { hits } = (await index.engine.request<Reply>('POST', `${pathOf(index)}/_search`, request)) ?? {};
  return { count: hits?.total.value ?? 0, latest: hits?.hits.map(({ _source }) => _source) ?? [] };
}
