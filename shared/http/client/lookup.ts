import type { LookupFunction } from 'node:net';

type Callback = Parameters<LookupFunction>[2];

/**
 * Node runs only two name lookups at once and cannot abort one, so a name that takes long to fail would hold up all
 * others. Callers that ask for the same name therefore share one lookup.
 */
export function sharedLookup(lookup: LookupFunction): LookupFunction {
  const waiting = new Map<string, Callback[]>();
  return (hostname, options, callback) => {
    const key = JSON.stringify([hostname, options]);
    if (waiting.get(key)?.push(callback)) return;
    const callbacks = [callback];
    lookup(hostname, options, (...answer) => {
      waiting.delete(key);
      for (const each of callbacks) each(...answer);
    });
    waiting.set(key, callbacks);
  };
}
