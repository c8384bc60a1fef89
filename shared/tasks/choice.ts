import * as v from 'valibot';
import { TaskName } from '../protocol/tasks.ts';

/** A section of the configuration that has its entries by name. */
export function named<S extends v.GenericSchema>(
  entry: S,
): v.OptionalSchema<v.GenericSchema<unknown, Map<string, v.InferOutput<S>>>, object> {
  const all = v.pipe(
    v.record(TaskName, entry, 'must be an object'),
    v.transform((entries) => new Map(Object.entries(entries))),
  );
  return v.optional(all, {});
}

/** An entry that a parameter has picked. It may hold secrets, so only its name is ever saved or shown. */
export class Chosen<T> {
  readonly name: string;
  readonly entry: T;

  constructor(name: string, entry: T) {
    this.name = name;
    this.entry = entry;
  }

  toJSON(): string {
    return this.name;
  }
}

/** A parameter that picks one of these entries. It may be left out where there is just one. */
export function choice<T>(entries: Map<string, T>, section: string): v.GenericSchema<unknown, Chosen<T>> {
  const names = [...entries.keys()];
  const rule =
    names.length > 0
      ? `must be one of ${names.join(', ')}`
      : `must be in ${section} of the node's --config, which has none`;
  return v.pipe(
    v.optional(v.picklist(names, rule), names.length === 1 ? (names[0] as string) : ''),
    v.description(`From ${section} of the node's --config${names.length > 0 ? '' : ', which has none'}`),
    v.transform((name) => new Chosen(name, entries.get(name) as T)),
  );
}
