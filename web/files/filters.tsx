import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Status } from '../api.ts';
import { formatCount, legible } from '../format.ts';
import { Choice } from '../parts.tsx';
import type { Filter } from './filter.ts';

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
