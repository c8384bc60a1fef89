import { parse } from 'lossless-json';
import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { GroupCommit } from '../../shared/base/group-commit.ts';
import { limits } from '../../shared/base/limits.ts';
import {
  type Action,
  type BulkResult,
  type Fault,
  indexExists,
  noIndex,
  reasonOf,
  type SearchEngine,
} from '../../shared/search/engine.ts';
import type { Fields, Table } from './model.ts';
import { timestamp } from './scalars.ts';

export interface Document {
  _source: Fields;
  _seq_no: unknown;
  _primary_term: unknown;
}

type Fetched = Partial<Document> & { found?: boolean; error?: Fault };

interface Mapping {
  type?: string;
  format?: string;
}

/** The tables' indexes. Calls that meet share one request. */
export class Documents {
  readonly #engine: SearchEngine;
  readonly #mappings = new Map<string, Record<string, Mapping>>();
  readonly #reads = new GroupCommit<object, { docs: Fetched[] }>();
  readonly #lookups = new GroupCommit<null, unknown>();
  readonly #writes = new GroupCommit<Action, BulkResult[]>();

  constructor(engine: SearchEngine) {
    this.#engine = engine;
  }

  /** How many shards the index has: none if it does not exist. */
  async shards({ index }: Table): Promise<number> {
    type Reply = Record<string, { settings: { index: { number_of_shards: string } } }>;
    const path = `/${index}/_settings/index.number_of_shards`;
    const found = Object.values((await this.#engine.request<Reply>('GET', path, { unless: [noIndex] })) ?? {});
    if (found.length > 1) throw new DropmeshError('bad_request', `${index} is an alias of several indexes`);
    return Number(found[0]?.settings.index.number_of_shards ?? 0);
  }

  /** An index that guessed its types from the first document would refuse some of the later ones. */
  async create({ index, columns }: Table): Promise<void> {
    const properties = Object.fromEntries([...columns].map(([column, { mapping }]) => [column, mapping]));
    const body = { mappings: { date_detection: false, properties } };
    await this.#engine.request('PUT', `/${index}`, { body, unless: [indexExists] });
  }

  /** One page of a shard's ids, in the order of their last writes. Unlike a scroll, such a cursor never expires. */
  async ids({ index }: Table, shard: number, after?: number): Promise<{ ids: string[]; next?: number }> {
    if (after === undefined) await this.#engine.request('POST', `/${index}/_refresh`);
    const body = {
      _source: false,
      size: limits.page,
      sort: ['_seq_no'],
      search_after: [after ?? -1],
      track_total_hits: false,
    };
    const query = { preference: `_shards:${shard}`, allow_partial_search_results: 'false' };
    type Reply = { hits: { hits: { _id: string; sort: [number] }[] } };
    const { hits } = (await this.#engine.request<Reply>('POST', `/${index}/_search`, { body, query })).hits;
    return { ids: hits.map(({ _id }) => _id), next: hits[limits.page - 1]?.sort[0] };
  }

  /** As it is now, whether or not a search sees it yet. Its numbers keep all their digits. */
  async get({ index }: Table, id: string): Promise<Document | undefined> {
    const { result, position } = await this.#reads.join('', { _index: index, _id: id }, (docs) =>
      this.#engine.request('POST', '/_mget', { body: { docs }, parse }),
    );
    const { found, error, ...document } = result.docs[position] ?? {};
    if (error && error.type !== noIndex) throw new DropmeshError('search_unavailable', `the index: ${reasonOf(error)}`);
    if (found && !document._source) throw new DropmeshError('bad_request', `the index ${index} keeps no _source`);
    return found ? (document as Document) : undefined;
  }

  /** An index that we did not make may keep its times as epoch milliseconds, and then takes no other form. */
  async #fit({ index, columns }: Table, fields: Fields): Promise<Fields> {
    if (!this.#mappings.has(index)) {
      type Reply = Record<string, { mappings: { properties?: Record<string, Mapping> } }>;
      const { result } = await this.#lookups.join(index, null, () =>
        this.#engine.request<Reply>('GET', `/${index}/_mapping`),
      );
      this.#mappings.set(index, Object.values(result as Reply)[0]?.mappings.properties ?? {});
    }
    const fitted = Object.entries(fields).map(([name, value]) => {
      const { type, format } = this.#mappings.get(index)?.[name] ?? {};
      const wantsNumber = columns.get(name) === timestamp && (type === 'long' || format === 'epoch_millis');
      return [name, wantsNumber && value !== null ? Number(v.parse(timestamp.toRow, value)) : value];
    });
    return Object.fromEntries(fitted);
  }

  /** Only if the document is still `seen`, or still absent. Fields that are no columns stay. */
  async put(table: Table, id: string, fields: Fields, seen: Document | undefined): Promise<void> {
    const source = await this.#fit(table, fields);
    const target = { _index: table.index, _id: id };
    const action: Action = seen
      ? [
          { update: { ...target, if_seq_no: Number(seen._seq_no), if_primary_term: Number(seen._primary_term) } },
          { doc: source },
        ]
      : [{ create: target }, source];
    const { result, position } = await this.#writes.join('', action, (all) => this.#engine.bulk(all));
    const { status, error } = result[position] as BulkResult;
    if (status === 409 || error?.type === 'document_missing_exception')
      throw new DropmeshError('busy', 'the document keeps changing');
    if (error)
      throw new DropmeshError(status === 400 ? 'bad_request' : 'search_unavailable', `the index: ${reasonOf(error)}`);
  }
}
