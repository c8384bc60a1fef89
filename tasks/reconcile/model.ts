import * as v from 'valibot';
import { groupBy } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { type Scalar, scalars, timestamp, uuidPattern } from './scalars.ts';

/** A row of system_schema.columns. */
export interface ColumnRow {
  table_name: string;
  column_name: string;
  kind: string;
  type: string;
}

export interface Table {
  name: string;
  index: string;
  idType: string;
  /** All but the id. */
  columns: Map<string, Scalar>;
}

export type Fields = Record<string, unknown>;

/** By column, as INSERT JSON takes them. */
export type RowValues = Map<string, string | null>;

function faultOf(columns: ColumnRow[]): string | undefined {
  const [id, ...moreKeys] = columns.filter(({ kind }) => kind === 'partition_key' || kind === 'clustering');
  if (id?.column_name !== 'id' || !/^(time)?uuid$/.test(id.type) || moreKeys.length > 0)
    return 'its primary key is not a UUID named id';
  if (!columns.some(({ column_name, type }) => column_name === 'timestamp' && type === 'timestamp'))
    return 'it has no column timestamp of the type timestamp';
  const nested = columns.find(({ type }) => !scalars.has(type));
  return nested && `its column ${nested.column_name} is a ${nested.type}, which is no plain scalar`;
}

/** Each table of the keyspace, or why it is skipped. */
export function modelOf(rows: ColumnRow[], prefix: string): Map<string, Table | string> {
  const tables = groupBy(rows, (row) => row.table_name);
  const indexOf = (table: string): string => `${prefix}${table}`.toLowerCase();
  const byIndex = groupBy(tables.keys(), indexOf);
  return new Map(
    [...tables].map(([name, columns]): [string, Table | string] => {
      const index = indexOf(name);
      if (index.startsWith('_')) return [name, 'the name of an index cannot start with _; set a prefix'];
      if (byIndex.get(index)?.length !== 1) return [name, `another table would have the index ${index} too`];
      const fault = faultOf(columns);
      if (fault) return [name, fault];
      const types = new Map(columns.map(({ column_name, type }) => [column_name, type]));
      const others = [...types].filter(([column]) => column !== 'id');
      const table = { name, index, idType: types.get('id') ?? '' };
      return [
        name,
        { ...table, columns: new Map(others.map(([column, type]) => [column, scalars.get(type) as Scalar])) },
      ];
    }),
  );
}

function misfit(field: string, reason: string): DropmeshError {
  return new DropmeshError('bad_request', `${field} ${reason}`);
}

function convert(field: string, { toRow }: Scalar, value: unknown): string {
  const result = v.safeParse(toRow, value, { abortEarly: true });
  if (result.success) return result.output;
  throw misfit(field, result.issues[0].message);
}

export function isRowId({ idType }: Table, id: string): boolean {
  return uuidPattern.test(id) && id === id.toLowerCase() && (idType === 'uuid' || id[14] === '1');
}

export function checkId(table: Table, id: string): void {
  if (!isRowId(table, id)) throw misfit("the document's _id", `must be a ${table.idType} in lower case`);
}

export function changedAt(fields: Fields, side: 'row' | 'document'): bigint {
  const field = `the ${side}'s timestamp`;
  if ((fields.timestamp ?? null) === null) throw misfit(field, 'is missing');
  return BigInt(convert(field, timestamp, fields.timestamp));
}

/** A value for each column. It throws, naming the field, if the document does not fit the table. */
export function rowOf({ name, columns }: Table, id: string, document: Fields): RowValues {
  const fields = new Map(Object.entries(document));
  const stray = [...fields].find(([field, value]) => !columns.has(field) && !(field === 'id' && value === id));
  if (stray)
    throw misfit(`the document's field ${stray[0]}`, stray[0] === 'id' ? 'is not its _id' : `is no column of ${name}`);
  return new Map(
    [...columns].map(([column, scalar]) => {
      const value = fields.get(column) ?? null;
      return [column, value === null ? null : convert(`the document's field ${column}`, scalar, value)];
    }),
  );
}
