import type { RequestContext } from './app.ts';

/** A filter left empty, as forms and scripts leave them, is no filter. */
export function queryOf(c: RequestContext): Record<string, string> {
  return Object.fromEntries(Object.entries(c.req.query()).filter(([, value]) => value !== ''));
}
