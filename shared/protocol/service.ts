import type * as v from 'valibot';

/** What a caller must be allowed to do. The full token may do all three. */
export type Right = 'read' | 'send' | 'full';

export interface Method {
  input: v.GenericSchema;
  output: v.GenericSchema;
}

/** Declared once; serveService makes its routes and serviceClient its client. */
export interface Service {
  name: string;
  right: Right;
  methods: Record<string, Method>;
}

export type Input<S extends Service, M extends keyof S['methods']> = v.InferOutput<S['methods'][M]['input']>;
export type Output<S extends Service, M extends keyof S['methods']> = v.InferOutput<S['methods'][M]['output']>;
