import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import type { Client, QueryOptions, types } from 'cassandra-driver';
import * as v from 'valibot';
import { chunk } from '../../shared/base/arrays.ts';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { section } from '../../shared/base/values.ts';
import type { ColumnRow, Fields, RowValues, Table } from './model.ts';
import { timestamp } from './scalars.ts';

const Name = v.pipe(v.string(), v.nonEmpty('must not be empty'));

export const CassandraConfig = section({
  contactPoints: v.pipe(v.array(Name, 'must be a list such as ["host:9042"]'), v.nonEmpty('must not be empty')),
  localDataCenter: v.optional(Name, 'datacenter1'),
  keyspace: Name,
  username: v.optional(Name),
  password: v.optional(v.string(), ''),
  tls: v.optional(v.boolean(), false),
});
type CassandraConfig = v.InferOutput<typeof CassandraConfig>;

/** The rows whose token is above `from` and at most `to`. Either may be left open. */
export interface Tokens {
  from?: string;
  to?: string;
}

/** A row as of one reading. Times are Cassandra's write times, in microseconds. */
export interface Reading {
  fields: Fields | undefined;
  startedAt: bigint;
  lastWrite: bigint;
}

const invalidQuery = 0x2200;

function quoted(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

function selectionOf({ columns }: Table): string {
  return [...columns].map(([column, scalar], i) => `${scalar.select(quoted(column))} AS v${i}`).join(', ');
}

function fieldsOf({ columns }: Table, row: types.Row): Fields {
  return Object.fromEntries(
    [...columns].map(([column, scalar], i) => {
      const text: string | null = row[`v${i}`];
      return [column, text === null || text === 'null' ? null : scalar.toDocument(text)];
    }),
  );
}

/** The driver knows each server only by its address, so a certificate may be for that or for any contact point. */
function identityCheck(contactPoints: string[]): typeof checkServerIdentity {
  const names = contactPoints.map((point) => point.replace(/^(?:\[(.*)\]|([^:]*))(?::\d+)?$/, '$1$2'));
  return (address: string, certificate: PeerCertificate) => {
    const faults = [...names, address].map((name) => checkServerIdentity(name, certificate));
    return faults.includes(undefined) ? undefined : faults[0];
  };
}

/** One keyspace. Rows come out as documents would have them. */
export class Rows {
  readonly #client: Client;
  readonly #keyspace: string;

  private constructor(client: Client, keyspace: string) {
    this.#client = client;
    this.#keyspace = keyspace;
  }

  static async open({ keyspace, username, password, tls, ...cluster }: CassandraConfig): Promise<Rows> {
    const { default: driver } = await import('cassandra-driver');
    const client = new driver.Client({
      ...cluster,
      credentials: username ? { username, password } : undefined,
      sslOptions: tls
        ? { rejectUnauthorized: true, checkServerIdentity: identityCheck(cluster.contactPoints) }
        : undefined,
      isMetadataSyncEnabled: false,
      monitorReporting: { enabled: false },
      queryOptions: { prepare: true, isIdempotent: true, consistency: driver.types.consistencies.localQuorum },
    });
    return new Rows(client, keyspace);
  }

  close(): Promise<void> {
    return this.#client.shutdown();
  }

  #execute(query: string, values: unknown[], options?: QueryOptions): Promise<types.ResultSet> {
    return this.#client.execute(query, values, options).catch((error) => {
      throw new DropmeshError(
        error.code === invalidQuery ? 'bad_request' : 'unreachable',
        `Cassandra: ${messageOf(error)}`,
      );
    });
  }

  #name({ name }: Table): string {
    return `${quoted(this.#keyspace)}.${quoted(name)}`;
  }

  /** Of the tables, and not of materialized views. */
  async columns(): Promise<ColumnRow[]> {
    const all = (table: string): Promise<types.ResultSet> =>
      this.#execute(`SELECT * FROM system_schema.${table} WHERE keyspace_name = ?`, [this.#keyspace], {
        fetchSize: 2 ** 30,
      });
    const [keyspaces, tables, columns] = await Promise.all([all('keyspaces'), all('tables'), all('columns')]);
    if (keyspaces.rowLength === 0)
      throw new DropmeshError('bad_request', `Cassandra has no keyspace ${this.#keyspace}`);
    const names = new Set(tables.rows.map((row) => row.table_name));
    return (columns.rows as unknown as ColumnRow[]).filter((row) => names.has(row.table_name));
  }

  /** Equal parts of the ring, where the partitioner is the usual one. */
  async ring(parts: number): Promise<Tokens[]> {
    const { partitioner } = (await this.#execute('SELECT partitioner FROM system.local', [])).first();
    if (!partitioner.endsWith('Murmur3Partitioner')) return [{}];
    const at = (i: number): string | undefined =>
      i % parts === 0 ? undefined : String((2n ** 64n * BigInt(i)) / BigInt(parts) - 2n ** 63n);
    return Array.from({ length: parts }, (_, i) => ({ from: at(i), to: at(i + 1) }));
  }

  #within(table: Table, what: string, { from, to }: Tokens, options?: QueryOptions): Promise<types.ResultSet> {
    const conditions = [from && 'token(id) > ?', to && 'token(id) <= ?'].filter(Boolean);
    const where = conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : '';
    return this.#execute(`SELECT ${what} FROM ${this.#name(table)}${where}`, [from, to].filter(Boolean), options);
  }

  /** Undefined where Cassandra does not get done in time. */
  count(table: Table, tokens: Tokens): Promise<number | undefined> {
    return this.#within(table, 'count(*) AS n', tokens, { readTimeout: limits.briefMs, isIdempotent: false }).then(
      (result) => Number(result.first().n),
      () => undefined,
    );
  }

  /** Each row's id, and its time in epoch milliseconds. */
  async page(
    table: Table,
    tokens: Tokens,
    pageState?: string,
  ): Promise<{ rows: { id: string; at: string }[]; next?: string }> {
    const what = `id, ${timestamp.select('"timestamp"')} AS changed`;
    const result = await this.#within(table, what, tokens, { fetchSize: limits.page, pageState });
    return {
      rows: result.rows.map((row) => ({ id: String(row.id), at: String(row.changed) })),
      next: result.pageState,
    };
  }

  async existing(table: Table, ids: string[]): Promise<Set<string>> {
    const query = `SELECT id FROM ${this.#name(table)} WHERE id IN ?`;
    // Some clusters refuse longer lists.
    const results = await Promise.all(chunk(ids, 20).map((some) => this.#execute(query, [some])));
    return new Set(results.flatMap(({ rows }) => rows.map((row) => String(row.id))));
  }

  async read(table: Table, id: string): Promise<Reading> {
    const times = [...table.columns.keys()].map((column, i) => `writetime(${quoted(column)}) AS w${i}`);
    const query = `SELECT ${selectionOf(table)}, ${times.join(', ')} FROM ${this.#name(table)} WHERE id = ?`;
    const startedAt = BigInt(Date.now()) * 1000n;
    const row: types.Row | null = (await this.#execute(query, [id])).first();
    const [lastWrite = 0n] = times.map((_, i) => BigInt(String(row?.[`w${i}`] ?? 0))).sort((a, b) => Number(b - a));
    return { fields: row ? fieldsOf(table, row) : undefined, startedAt, lastWrite };
  }

  async write(table: Table, id: string, values: RowValues, writeTime: bigint): Promise<void> {
    const json = JSON.stringify({
      id,
      ...Object.fromEntries([...values].map(([column, value]) => [quoted(column), value])),
    });
    await this.#execute(`INSERT INTO ${this.#name(table)} JSON ? USING TIMESTAMP ?`, [json, String(writeTime)]);
  }
}
