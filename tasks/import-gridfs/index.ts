import { BSON, type Db, GridFSBucket, MongoClient } from 'mongodb';
import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { described, section } from '../../shared/base/values.ts';
import { partStorer } from '../../shared/files/ingest.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { Producer } from '../../shared/protocol/file.ts';
import { choice, named } from '../../shared/tasks/choice.ts';
import { defineTask, type TaskRun, type TaskType } from '../../shared/tasks/task-type.ts';
import { type Copied, copyStep } from './copy.ts';
import { type Bucket, describe, nameOf } from './describe.ts';

export const GridfsSources = named(
  section({
    uri: v.pipe(v.string(), v.regex(/^mongodb(\+srv)?:\/\/[^/]+\/[^?]/, 'must read like mongodb://host/database')),
    bucket: v.optional(v.pipe(v.string(), v.nonEmpty('must not be empty')), 'fs'),
  }),
);
type GridfsSources = v.InferOutput<typeof GridfsSources>;

interface Params {
  source: { name: string; entry: { uri: string; bucket: string } };
  producer?: string;
}

/** An `_id` may be of any type, so it travels as the BSON of `{ _id }`. */
type Id = Uint8Array;

const rangesAtMost = 16;

function connect({ source }: Params): Db {
  const { storeSilentMs, requestMs } = limits;
  try {
    return new MongoClient(source.entry.uri, {
      serverSelectionTimeoutMS: storeSilentMs,
      socketTimeoutMS: requestMs,
    }).db();
  } catch {
    // The driver's own message can quote any part of the URI.
    throw new DropmeshError('bad_request', `tasks.gridfs.${source.name}.uri is not a valid MongoDB URI`);
  }
}

async function bucketOf({ params, use }: TaskRun<Params>): Promise<Bucket> {
  const db = await use(connect, ({ client }) => client.close());
  const bucketName = params.source.entry.bucket;
  return { files: db.collection(`${bucketName}.files`), contents: new GridFSBucket(db, { bucketName }) };
}

export function importGridfsTask(node: Uses<'database' | 'peers'>, sources: GridfsSources): TaskType {
  const storerFor = partStorer(node);
  const inOrder = { sort: { _id: 1 }, hint: { _id: 1 } } as const;
  return defineTask<Params, { from?: Id; to?: Id }, { id: Id; name: string }, Id>({
    name: 'import-gridfs',
    rights: ['send'],
    description: 'Stores the files of a GridFS bucket, with their names and dates. A second run adds nothing.',
    params: section({
      source: choice(sources, 'tasks.gridfs'),
      producer: described(v.optional(Producer), 'The producer of its files; the name of the source by default'),
    }),
    defaults: { concurrency: 16 },
    timeoutMs: limits.fileStepMs,
    async split(run) {
      const { files } = await bucketOf(run);
      const count = await files.countDocuments({}, { hint: inOrder.hint });
      if (count === 0) await run.note(`${files.namespace} is empty, or does not exist`);
      const each = Math.max(Math.ceil(count / rangesAtMost), limits.filePage);
      const starts: (Id | undefined)[] = [undefined];
      for (let skip = each; skip < count; skip += each) {
        const first = await files.findOne({}, { ...inOrder, skip, projection: { _id: 1 } });
        if (first) starts.push(BSON.serialize(first));
      }
      return starts.map((from, i) => ({
        bounds: { from, to: starts[i + 1] },
        total: Math.min(each, count - i * each),
      }));
    },
    async read({ from, to }, cursor = from, run) {
      const { files } = await bucketOf(run);
      // Unlike $gte and $lt, min and max pass from ids of one type to those of the next.
      const [min, max] = [cursor, to].map((id) => id && BSON.deserialize(id));
      const options = { ...inOrder, min, max, limit: limits.filePage + 1, projection: { filename: 1 } };
      const found = await files.find({}, options).toArray();
      const items = found.map((file) => ({
        id: BSON.serialize({ _id: file._id }),
        name: `${BSON.EJSON.stringify(file._id)} ${nameOf(file)}`,
      }));
      return { items: items.slice(0, limits.filePage), next: items[limits.filePage]?.id };
    },
    key: ({ name }) => name,
    async handle({ id }, step) {
      const { source, producer = source.name } = step.params;
      const bucket = await bucketOf(step);
      const original = await describe(bucket, BSON.deserialize(id)._id, producer);
      if (!original) return 'gone';
      return copyStep(node, bucket, original, step.resume as Copied | undefined, storerFor(original.size, {}));
    },
  }) as TaskType;
}
