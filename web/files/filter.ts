import { useState } from 'preact/hooks';
import type { FileInfo } from '../api.ts';
import { useListener } from '../hooks.ts';

/** The parameters of /files. They live in the address, so a view can be shared and Back undoes a step. */
export interface Filter {
  state: FileInfo['state'];
  q: string;
  producer: string;
  filename: string;
  cursor: string;
}

export function linkTo(filter: Partial<Filter>): string {
  return `#files?${new URLSearchParams(Object.entries(filter).filter(([, value]) => value))}`;
}

function readFilter(): Filter {
  const params = new URLSearchParams(location.hash.replace(/^#files/, ''));
  const text = (name: string): string => params.get(name) ?? '';
  const state = (['receiving', 'deleted'] as const).find((state) => state === text('state')) ?? 'complete';
  return { state, q: text('q'), producer: text('producer'), filename: text('filename'), cursor: text('cursor') };
}

/** A link takes the reader to the list. A change made in place leaves the focus and the history alone. */
export function useFilter(): [Filter, (changes: Partial<Filter>) => void] {
  const [filter, setFilter] = useState(readFilter);
  useListener('hashchange', () => {
    setFilter(readFilter());
    if (location.hash) document.getElementById('files')?.focus();
  });
  const change = (changes: Partial<Filter>): void => {
    const next = { ...filter, cursor: '', ...changes };
    history.replaceState(null, '', location.href.split('#')[0] + linkTo(next));
    setFilter(next);
  };
  return [filter, change];
}
