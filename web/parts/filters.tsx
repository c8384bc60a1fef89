import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { get, nextRows } from '../api.ts';
import { can, useViewer } from '../context.ts';
import { legible } from '../format.ts';
import { useLoad } from '../load.ts';
import { changeParams, type Params, readAddress } from '../route.ts';

// Each control stands for one parameter of the address.

interface Props {
  name: string;
  label: string;
  /** Other parameters that a change of this one resets. */
  resets?: Params;
}

type Options = readonly (readonly [value: string, text: string])[];

const typingPauseMs = 250;

/** The field alone owns its text: were it set from the address, a slow answer would undo what was typed since. */
export function TextFilter({ name, label, resets }: Props): VNode {
  const first = useRef(readAddress().params[name] ?? '');
  const timer = useRef(0);
  useEffect(() => () => clearTimeout(timer.current), []);
  const onInput = ({ currentTarget }: { currentTarget: HTMLInputElement }): void => {
    clearTimeout(timer.current);
    timer.current = window.setTimeout(
      () => changeParams({ ...resets, [name]: currentTarget.value.trim() }),
      typingPauseMs,
    );
  };
  return <input type="search" aria-label={label} placeholder={label} defaultValue={first.current} onInput={onInput} />;
}

export function SelectFilter({ name, label, resets, options }: Props & { options: Options }): VNode {
  return (
    <select
      aria-label={label}
      value={readAddress().params[name] ?? ''}
      onChange={({ currentTarget }) => changeParams({ ...resets, [name]: currentTarget.value })}
    >
      {options.map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** Radio buttons that look like tabs, and so keep their keyboard behaviour. The first is the default. */
export function ChoiceFilter({ name, label, resets, options }: Props & { options: Options }): VNode {
  const chosen = options.find(([value]) => value === readAddress().params[name]) ?? options[0];
  return (
    <fieldset class="choice" aria-label={label}>
      {options.map(([value, text]) => (
        <label key={value}>
          <input
            type="radio"
            name={name}
            checked={value === chosen?.[0]}
            onChange={() => changeParams({ ...resets, [name]: value })}
          />
          {text}
        </label>
      ))}
    </fieldset>
  );
}

/** Those that have files, and those that have been heard from. */
export function useProducers(): string[] {
  const { session, status } = useViewer();
  const { value: stored = [] } = useLoad(async (signal) => {
    const read = (cursor?: string) => get<'listProducers'>('tree/', signal, { cursor });
    return can(session, 'read') ? (await nextRows(undefined, read, ({ folders }) => folders.length)).folders : [];
  }, null);
  return [
    ...new Set([...stored, ...(session.producers ?? []), ...(status?.producers.map(({ name }) => name) ?? [])]),
  ].sort();
}

export function ProducerFilter({ resets }: Pick<Props, 'resets'>): VNode {
  const names = new Set(['', ...useProducers(), readAddress().params.producer ?? '']);
  const options = [...names].map((name) => [name, legible(name) || 'All producers'] as const);
  return <SelectFilter name="producer" label="Producer" options={options} resets={resets} />;
}
