import type { Filter } from 'mongodb';
import type { NodeContext } from '../../node/context.ts';
import { limits } from '../base/limits.ts';
import type { FileDoc } from '../store/documents.ts';
import type { TaskRun, TaskType } from './task-type.ts';

export interface FileItem {
  id: string;
  /** The producer and the filename. */
  name: string;
}

export function itemOf(id: string, { producer, filename }: { producer: string; filename: string }): FileItem {
  return { id, name: `${producer}/${filename}` };
}

/** The files whose ids start with this hex digit, or these. */
export type FileRange = string | FileItem[];

/** The half of a task type that goes through this store's files. */
export function walkFiles<Params>(
  { database }: NodeContext,
  select: (params: Params) => Filter<FileDoc>,
): Pick<TaskType<Params, FileRange, FileItem, string>, 'split' | 'read' | 'key'> {
  // Later arrivals are left out, so that the total holds.
  const filterOf = ({ params, startedAt }: TaskRun<Params>): Filter<FileDoc> => ({
    $and: [select(params), { at: { $lte: startedAt } }],
  });
  return {
    async split(run) {
      const { files } = await database.open();
      const $group = { _id: { $substrBytes: ['$_id', 0, 1] }, total: { $sum: 1 } };
      const pipeline = [{ $match: filterOf(run) }, { $group }, { $sort: { _id: 1 } }];
      const groups = await files.aggregate<{ _id: string; total: number }>(pipeline).toArray();
      return groups.map(({ _id: bounds, total }) => ({ bounds, total }));
    },
    async read(digit, after, run) {
      if (typeof digit !== 'string') return { items: digit };
      const { files } = await database.open();
      const filter = { ...filterOf(run), _id: { $gt: after ?? digit, $lt: `${digit}g` } };
      const options = { sort: { _id: 1 }, limit: limits.filePage, projection: { producer: 1, filename: 1 } } as const;
      const found = await files.find(filter, options).toArray();
      return {
        items: found.map((file) => itemOf(file._id, file)),
        next: found[limits.filePage - 1]?._id,
      };
    },
    key: ({ id, name }) => `${id} ${name}`,
  };
}
