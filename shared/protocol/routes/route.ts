import type * as v from 'valibot';
import type { Right } from '../service.ts';

export const jsonType = 'application/json';

/** By media type. Null stands for a body that is not JSON. */
export type Content = Record<string, v.GenericSchema | null>;

export interface Parameter {
  name: string;
  schema: v.GenericSchema;
  description: string;
  in: 'path' | 'query' | 'header';
}

/** One route, declared once: the server, the typed client and /openapi.json are all made from this. */
export interface Route {
  method: 'get' | 'post' | 'put' | 'patch' | 'delete';
  path: string;
  /** The path for Hono, where a parameter may have slashes in it. */
  pattern?: string;
  summary: string;
  /** Null if the route needs no token, and `any` if every token and key will do. */
  right: Right | 'any' | null;
  /** Its handler keeps to a key's scope. Without this, the route refuses a key that has one. */
  scoped?: boolean;
  /** In the path and the headers. */
  parameters?: Parameter[];
  query?: { schema: v.GenericSchema; parameters: Parameter[] };
  body?: Content;
  /** By status. Without a `default`, any other status has the usual error body. */
  replies: Record<string, [description: string, content?: Content]>;
}

type JsonOf<C> = C extends { [jsonType]: infer S extends v.GenericSchema } ? v.InferOutput<S> : never;
export type QueryOf<R> = R extends { query: { schema: infer S extends v.GenericSchema } }
  ? v.InferOutput<S>
  : undefined;
export type BodyOf<R> = R extends { body: infer C } ? JsonOf<C> : undefined;
export type ReplyOf<R extends Route> = JsonOf<R['replies'][keyof R['replies']][1]>;

export function json<S extends v.GenericSchema>(schema: S): { [jsonType]: S } {
  return { [jsonType]: schema };
}

export function jsonReplyOf({ replies }: Route): { status: 200 | 201; schema: v.GenericSchema | null | undefined } {
  const status = replies[201] ? 201 : 200;
  return { status, schema: replies[status]?.[1]?.[jsonType] };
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

export function query<S extends v.GenericSchema & { entries: Record<string, v.GenericSchema> }>(
  schema: S,
  descriptions: Record<keyof S['entries'], string>,
): { schema: S; parameters: Parameter[] } {
  return { schema, parameters: parameters<S['entries']>('query', schema.entries, descriptions) };
}
