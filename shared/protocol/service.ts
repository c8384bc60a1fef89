import * as v from 'valibot';
import { check, section } from '../base/values.ts';

export const rights = ['read', 'send', 'delete', 'admin', 'full'] as const;

/** What a caller must be allowed to do. The full token has every right, and nothing else has `full`. */
export type Right = (typeof rights)[number];

export interface Method {
  /** Left out, the method takes nothing. */
  input?: v.GenericSchema;
  /** Left out, it gives nothing. */
  output?: v.GenericSchema;
  /** `forget`: the caller does not wait for the call. `outbox`: a node saves it, and its ticks deliver it. */
  delivery?: 'forget' | 'outbox';
  /** Gives the method a Prometheus histogram of its own. */
  timer?: { name?: string; description?: string };
}

/** Declared once; its routes and its client are both made from this. */
export interface Service {
  name: string;
  /** `full` by default. */
  right?: Right;
  /** Its handlers keep to a call's `producers` and `prefix`. Without this, a key that has a scope is refused. */
  scoped?: boolean;
  methods: Record<string, Method>;
}

type Side = 'input' | 'output';

/** A method's argument or result as its sender gives it, and as its receiver gets it. */
export type Sent<M, K extends Side> =
  M extends Record<K, infer S extends v.GenericSchema> ? v.InferInput<S> : undefined;
export type Received<M, K extends Side> =
  M extends Record<K, infer S extends v.GenericSchema> ? v.InferOutput<S> : undefined;

/** What a handler knows of the call that it serves. */
export interface ServiceCall {
  /** `full` for the full token, and else the one that the service needs. */
  readonly right: Right;
  /** The only producers that the caller may act as. Absent, it may act as any. */
  readonly producers?: string[];
  /** What the names of the caller's files must start with. */
  readonly prefix?: string;
  /** Set for a call from an outbox, and the same each time that it is delivered. */
  readonly id?: string;
  /** Aborts when the caller has gone. */
  readonly signal: AbortSignal;
}

type Result<M> = M extends { output: v.GenericSchema } ? Sent<M, 'output'> : unknown;

export type Handlers<S extends Service> = {
  [K in keyof S['methods']]: (
    input: Received<S['methods'][K], 'input'>,
    call: ServiceCall,
  ) => Result<S['methods'][K]> | Promise<Result<S['methods'][K]>>;
};

export const ServiceName = v.pipe(
  v.string(),
  v.regex(/^[a-zA-Z][\w-]{0,63}$/, 'must be a letter and up to 63 more letters, digits, - or _'),
);

const Schema = v.looseObject(
  { kind: v.literal('schema', 'must be that of a valibot schema') },
  'must be a valibot schema',
);

const Timer = section({
  name: v.optional(v.pipe(v.string(), v.regex(/^[a-zA-Z_]\w*$/, 'must be a Prometheus metric name'))),
  description: v.optional(v.pipe(v.string(), v.nonEmpty('must not be empty'))),
});

const Declaration = section({
  name: ServiceName,
  right: v.optional(v.picklist(rights)),
  scoped: v.optional(v.boolean()),
  methods: v.record(
    // A client with a method `then` would be taken for a promise.
    v.pipe(ServiceName, v.notValue('then', 'cannot be the name of a method')),
    v.pipe(
      section({
        input: v.optional(Schema),
        output: v.optional(Schema),
        delivery: v.optional(v.picklist(['forget', 'outbox'])),
        timer: v.optional(Timer),
      }),
      v.check(({ output, delivery }) => !(output && delivery), 'cannot have an output, as no caller waits for it'),
    ),
  ),
});

/** Checks a declaration, and keeps its exact type for the handlers and the client. */
export function defineService<const S extends Service>(service: S): S {
  check(v.object({ service: Declaration }), { service });
  return service;
}

export function pathOfCall(service: string, method: string): string {
  return `/rpc/${service}/${method}`;
}

export function isOwnService(name: string): boolean {
  return /^(uploads|mesh|mesh-.*)$/.test(name);
}

export const callIdHeader = 'dropmesh-call-id';
