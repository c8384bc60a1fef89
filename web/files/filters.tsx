import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { FileInfo, Status } from '../api.ts';
import { formatCount, legible } from '../format.ts';
import { useListener } from '../hooks.ts';
import { Choice } from '../parts.tsx';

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

interface Props {
  status: Status;
  filter: Filter;
  onChange(changes: Partial<Filter>): void;
}

const typingPauseMs = 250;

function Search({ q, onSearch }: { q: string; onSearch(q: string): void }): VNode {
  const [text, setText] = useState(q);
  const search = useRef(onSearch);
  search.current = onSearch;
  useEffect(() => setText(q), [q]);
  useEffect(() => {
    const timer = setTimeout(() => text !== q && search.current(text), typingPauseMs);
    return () => clearTimeout(timer);
  }, [text, q]);
  return (
    <input
      type="search"
      aria-label="Search"
      placeholder="Search"
      value={text}
      onInput={(event) => setText(event.currentTarget.value)}
    />
  );
}

export function Filters({ status, filter, onChange }: Props): VNode {
  const { filesLeft } = status.refill;
  const states = [
    ['complete', 'Stored'],
    ['receiving', filesLeft > 0 ? `Receiving (${formatCount(filesLeft)})` : 'Receiving'],
    ['deleted', 'Deleted'],
  ] as const;
  const producers = new Set(['', ...status.producers.map(({ name }) => name), filter.producer]);
  return (
    <>
      <Search q={filter.q} onSearch={(q) => onChange({ q, filename: '' })} />
      <select
        aria-label="Producer"
        value={filter.producer}
        onChange={(event) => onChange({ producer: event.currentTarget.value })}
      >
        {[...producers].map((name) => (
          <option key={name} value={name}>
            {legible(name) || 'All producers'}
          </option>
        ))}
      </select>
      <Choice label="State" options={states} value={filter.state} onChoose={(state) => onChange({ state })} />
    </>
  );
}
