import type { Document, Filter } from 'mongodb';
import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { decodeCursor, encodeCursor } from '../base/paging.ts';
import { epochMs } from '../base/values.ts';
import { Filename } from '../protocol/file.ts';
import type { UsageQuery } from '../protocol/queries.ts';
import type { KeyScope } from '../protocol/scope.ts';
import { nothing, Tally } from '../protocol/tally.ts';
import type { UsagePage, UsageRow } from '../protocol/usage.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { within, withPrefix } from './select.ts';
import { filenameIndex, inTrash, plainFiles, producerIndex, stateIndex, trashIndex } from './setup.ts';
import type { Store } from './store.ts';

// The records are summed in short steps along an index, and a page ends after some time. So neither a query nor a
// request lasts longer in a larger store.

/** A stretch of one index, in the order of `field`. */
interface Walk {
  index: Document;
  field: 'filename' | 'at' | 'keptUntil';
  /** Only what the index itself can answer, so that finding a step's end reads a bounded number of keys. */
  stretch: Filter<FileDoc>;
}

type Key = string | Date;

/** Which walk, and the last key that was counted in it. */
type Position = [walk: number, after: Key | null];

/** A cursor holds the last key, so a scope that is limited to some producers is never walked by filename. */
function walksOf({ producer, prefix }: UsageQuery, scope: KeyScope): Walk[] {
  if ((prefix || scope.prefix) && !scope.producers) {
    return [{ index: filenameIndex, field: 'filename', stretch: { $and: [withPrefix(prefix), within(scope)] } }];
  }
  const producers = producer ? [producer] : (scope.producers ?? [undefined]);
  // Complete ones first: an upload that ends meanwhile is then not counted as both.
  const live = (['complete', 'receiving'] as const).flatMap((state) =>
    producers.map((producer): Walk => {
      return { index: producer ? producerIndex : stateIndex, field: 'at', stretch: { producer, state } };
    }),
  );
  return [...live, { index: trashIndex, field: 'keptUntil', stretch: inTrash }];
}

/** Another store has its files in another order, so its cursor would have some counted twice and others never. */
function positionOf({ storeId }: Store, { cursor }: UsageQuery, walks: Walk[]): Position {
  if (!cursor) return [0, null];
  const Time = v.pipe(v.string(), v.transform(Date.parse), epochMs, v.toDate());
  const Cursor = v.strictTuple([
    v.literal(storeId),
    v.picklist([...walks.keys()]),
    v.nullable(walks[0]?.field === 'filename' ? Filename : Time),
  ]);
  const [, walk, after] = decodeCursor(Cursor, cursor);
  return [walk, after];
}

/** The filename up to the first slash after the prefix, or the prefix if there is none. */
function folderOf(prefix = ''): Document {
  const start = Buffer.byteLength(prefix);
  const slash = { $indexOfBytes: ['$filename', '/', start] };
  return { $substrBytes: ['$filename', 0, { $max: [start, { $add: [slash, 1] }] }] };
}

interface Group {
  _id: { name: string; sized: boolean } & Record<'storedAt' | 'keptUntil', 'date' | 'missing'>;
  files: number;
  bytes: number;
}

/** With the kind of file in the key: a conditional sum for each kind took up to three times as long. */
function sumsBy(name: Document | string): Document {
  const _id = {
    name,
    storedAt: { $type: '$storedAt' },
    keptUntil: { $type: '$keptUntil' },
    sized: { $isNumber: '$manifest.size' },
  };
  return { $group: { _id, files: { $sum: 1 }, bytes: { $sum: '$manifest.size' } } };
}

function rowOf({ _id: { name, storedAt, keptUntil, sized }, files, bytes }: Group): UsageRow {
  if (keptUntil === 'date') return { name, ...nothing(), trash: { files, bytes } };
  if (storedAt === 'date') return { name, ...nothing(), stored: { files, bytes } };
  return { name, ...nothing(), unfinished: { files, bytes, unsized: sized ? 0 : files } };
}

/** The step takes all records with its `last` key. That is undefined if the step reached the end of the walk. */
async function sumStep(
  { [core]: { files } }: Store,
  { index: hint, field, stretch }: Walk,
  after: Key | null,
  { wanted, sums }: { wanted: Filter<FileDoc>[]; sums: Document },
): Promise<{ rows: UsageRow[]; last: Key | undefined }> {
  const rest = after === null ? [stretch] : [stretch, { [field]: { $gt: after } }];
  const edge = await files.findOne(
    { $and: rest },
    { hint, sort: { [field]: 1 }, skip: limits.usageStepFiles - 1, projection: { _id: 0, [field]: 1 } },
  );
  const last = edge?.[field];
  const $and = last === undefined ? rest : [...rest, { [field]: { $lte: last } }];
  const $match = { $and: [...$and, ...wanted], $or: [{ state: { $ne: 'deleted' } }, inTrash] };
  const options = { hint, batchSize: limits.usageRows };
  const groups = await files.aggregate<Group>([{ $match }, sums], options).toArray();
  return { rows: groups.map(rowOf), last };
}

/** The sums of the next records, as many as fit a page. It reads nothing but `files`. */
export async function readUsage(
  store: Store,
  query: UsageQuery,
  scope: KeyScope = {},
): Promise<Omit<UsagePage, 'behind'>> {
  const { producer, prefix } = query;
  const by = producer || prefix ? 'folder' : 'producer';
  const sums = sumsBy(by === 'folder' ? folderOf(prefix) : '$producer');
  const walks = walksOf(query, scope);
  const wanted = [{ producer, ...plainFiles }, withPrefix(prefix), within(scope)];
  const tally = new Tally();
  const deadline = performance.now() + limits.usagePageMs;
  let [walk, after] = positionOf(store, query, walks);
  // The first step always counts, so that every page gets further.
  for (let first = true; walk < walks.length && (first || performance.now() < deadline); first = false) {
    const { rows, last } = await sumStep(store, walks[walk] as Walk, after, { wanted, sums });
    if (!first && tally.sizeWith(rows) > limits.usageRows) break;
    tally.add(rows);
    [walk, after] = last === undefined ? [walk + 1, null] : [walk, last];
  }
  return { by, ...tally.result(), next: walk < walks.length ? encodeCursor([store.storeId, walk, after]) : null };
}
