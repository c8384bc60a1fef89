import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { described } from '../base/values.ts';
import type { Uses } from '../mesh/context.ts';
import { Filename, Producer } from '../protocol/file.ts';
import type { FileMention } from '../protocol/status.ts';
import type { FileSelection } from '../store/select.ts';
import { countSelected, listSelected } from '../store/select.ts';
import type { TaskType } from './task-type.ts';

export const selectionParams = {
  producer: described(v.optional(Producer), "Only this producer's files"),
  prefix: described(v.optional(Filename), 'Only names that start with this'),
};

export interface FileItem {
  id: string;
  /** The producer and the filename. */
  name: string;
}

export function itemOf({ id, producer, filename }: FileMention): FileItem {
  return { id, name: `${producer}/${filename}` };
}

export function keyOfItem({ id, name }: FileItem): string {
  return `${id} ${name}`;
}

/** The files whose ids start with this hex digit, or these. */
export type FileRange = string | FileItem[];

/** The half of a task type that goes through this store's files. Later arrivals are left out, so that the total holds. */
export function walkFiles<Params>(
  { database }: Uses<'database'>,
  select: (params: Params) => Omit<FileSelection, 'startedAt'>,
): Pick<TaskType<Params, FileRange, FileItem, string>, 'split' | 'read' | 'key'> {
  return {
    async split({ params, startedAt }) {
      const groups = await countSelected(await database.open(), { ...select(params), startedAt });
      return groups.map(({ digit, total }) => ({ bounds: digit, total }));
    },
    async read(range, after, { params, startedAt }) {
      if (typeof range !== 'string') return { items: range };
      const page = { after: after ?? range, before: `${range}g`, limit: limits.filePage };
      const found = await listSelected(await database.open(), { ...select(params), startedAt }, page);
      return { items: found.map(itemOf), next: found[limits.filePage - 1]?.id };
    },
    key: keyOfItem,
  };
}
