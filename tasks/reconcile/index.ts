import * as v from 'valibot';
import { DropmeshError, hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { described, integer, section } from '../../shared/base/values.ts';
import { ExternalUrl } from '../../shared/http/client/external-url.ts';
import { SearchEngine } from '../../shared/search/engine.ts';
import { choice, named } from '../../shared/tasks/choice.ts';
import {
  defineTask,
  type TaskPage,
  type TaskRange,
  type TaskRun,
  type TaskType,
} from '../../shared/tasks/task-type.ts';
import { Documents } from './documents.ts';
import { isRowId, modelOf, type Table } from './model.ts';
import { reconcile, type Sides } from './record.ts';
import { CassandraConfig, Rows } from './rows.ts';

const Pair = section({
  cassandra: CassandraConfig,
  index: section({
    url: ExternalUrl,
    prefix: v.optional(v.pipe(v.string(), v.regex(/^([a-z0-9][\w.-]*)?$/i, 'must be letters, digits, _, . or -')), ''),
  }),
});
export const ReconcilePairs = named(Pair);

const Token = v.pipe(
  v.string('must be a token, as a string'),
  v.check((text) => /^-?\d{1,19}$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text), 'must be a token'),
);

/** A token range of a table's rows, or with `shard`, a part of its documents. */
const Bounds = section({
  table: v.string(),
  from: v.optional(Token),
  to: v.optional(Token),
  shard: v.optional(integer(0, limits.taskRanges)),
});
type Bounds = v.InferOutput<typeof Bounds>;

interface Params {
  pair: { entry: v.InferOutput<typeof Pair> };
  tables?: string[];
  dryRun: boolean;
}

interface Connection extends Sides {
  model: Map<string, Table | string>;
}

interface Item {
  table: string;
  id: string;
  /** When its row last changed, if it has one. */
  at?: string;
}

const rangesOfTable = 16;

async function connect({ pair: { entry } }: Params): Promise<Connection> {
  const rows = await Rows.open(entry.cassandra);
  try {
    const model = modelOf(await rows.columns(), entry.index.prefix);
    return { rows, model, documents: new Documents(new SearchEngine(entry.index.url)) };
  } catch (error) {
    await rows.close();
    throw error;
  }
}

function connectionOf({ use }: TaskRun<Params>): Promise<Connection> {
  return use(connect, ({ rows }) => rows.close());
}

function tableIn({ model }: Connection, name: string): Table {
  const table = model.get(name) ?? 'the keyspace has no such table';
  if (typeof table === 'string') throw new DropmeshError('bad_request', `${name} cannot be reconciled: ${table}`);
  return table;
}

/** What is wrong with one table, or its index, must not end the work on the others. */
function unlessSkipped<T>({ note }: TaskRun<Params>, name: string, work: Promise<T>): Promise<T | undefined> {
  return work.catch(async (error) => {
    if (!hasCode(error, 'bad_request')) throw error;
    await note(`${name} is skipped: ${messageOf(error)}`);
    return undefined;
  });
}

async function split(run: TaskRun<Params>): Promise<TaskRange<Bounds>[]> {
  const connection = await connectionOf(run);
  const { rows, documents, model } = connection;
  const { tables: names = [...model.keys()], dryRun } = run.params;
  if (dryRun) await run.note('This is a dry run: it counts what it would do, and writes nothing.');
  const ring = await rows.ring(Math.min(Math.ceil(limits.taskRanges / 4 / (names.length || 1)), rangesOfTable));
  const ranges: TaskRange<Bounds>[] = [];
  // A count reads the whole range, so large tables do without.
  const countUntil = performance.now() + limits.probeMs;
  for (const name of new Set(names)) {
    const fault = model.get(name);
    if (typeof fault === 'string') {
      await run.note(`${name} is skipped: ${fault}`);
      continue;
    }
    const table = tableIn(connection, name);
    const shards = await unlessSkipped(run, name, documents.shards(table));
    if (shards === undefined) continue;
    for (const tokens of ring) {
      const total = performance.now() < countUntil ? await rows.count(table, tokens) : undefined;
      ranges.push({ bounds: { table: name, ...tokens }, total });
    }
    // Only the documents without a row are items, and nobody knows yet how many those are.
    for (let shard = 0; shard < shards; shard++) ranges.push({ bounds: { table: name, shard }, stage: 1, total: 0 });
  }
  return ranges;
}

async function read(
  { table: name, shard, ...tokens }: Bounds,
  cursor: string | number | undefined,
  run: TaskRun<Params>,
): Promise<TaskPage<Item, string | number>> {
  const connection = await connectionOf(run);
  const { rows, documents } = connection;
  const table = tableIn(connection, name);
  if (shard !== undefined) {
    const { ids, next } = await documents.ids(table, shard, cursor as number | undefined);
    const known = await rows.existing(
      table,
      ids.filter((id) => isRowId(table, id)),
    );
    return { items: ids.filter((id) => !known.has(id)).map((id) => ({ table: name, id })), next };
  }
  if (cursor === undefined && !run.params.dryRun && (await documents.shards(table)) === 0)
    await documents.create(table);
  const page = await rows.page(table, tokens, cursor as string | undefined);
  return { items: page.rows.map((row) => ({ table: name, ...row })), next: page.next };
}

export function reconcileTask(pairs: v.InferOutput<typeof ReconcilePairs>): TaskType {
  return defineTask<Params, Bounds, Item, string | number>({
    name: 'reconcile',
    description: 'Makes Cassandra tables and their search indexes equal, in both directions.',
    params: section({
      pair: choice(pairs, 'tasks.reconcile'),
      tables: described(
        v.optional(v.pipe(v.array(v.string(), 'must be a list of names'), v.nonEmpty('must not be empty'))),
        'Only these tables',
      ),
      dryRun: described(v.optional(v.boolean(), false), 'Count the differences, and write nothing'),
    }),
    bounds: Bounds,
    defaults: { concurrency: 128, queueLimit: 400 },
    split,
    read: async (bounds, cursor, run) =>
      (await unlessSkipped(run, bounds.table, read(bounds, cursor, run))) ?? { items: [] },
    key: ({ table, id }) => `${table} ${id}`,
    async handle({ table, id, at }, step) {
      const connection = await connectionOf(step);
      return reconcile(connection, tableIn(connection, table), id, at, step.params.dryRun);
    },
  }) as TaskType;
}
