import type * as v from 'valibot';
import type { Right } from '../service.ts';

/** By media type. Null stands for a body that is not JSON. */
export type Content = Record<string, v.GenericSchema | null>;

export interface Parameter {
  name: string;
  schema: v.GenericSchema;
  description: string;
  in: 'path' | 'query' | 'header';
}

export interface Operation {
  id: string;
  method: 'get' | 'post' | 'put' | 'patch' | 'delete';
  path: string;
  summary: string;
  /** Null if the route needs no token. */
  right: Right | null;
  parameters?: Parameter[];
  body?: Content;
  /** By status. Without a `default`, any other status has the usual error body. */
  replies: Record<string, [description: string, content?: Content]>;
}

export function json(schema: v.GenericSchema): Content {
  return { 'application/json': schema };
}

/** The types demand a description for each entry, so a new parameter cannot go without one. */
export function parameters<E extends Record<string, v.GenericSchema>>(
  place: Parameter['in'],
  entries: E,
  descriptions: Record<keyof E, string>,
): Parameter[] {
  return Object.entries(entries).map(([name, schema]) => {
    return { name, schema, in: place, description: descriptions[name as keyof E] };
  });
}
