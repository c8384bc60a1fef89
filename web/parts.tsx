import type { ComponentChildren, VNode } from 'preact';
import { formatAge, formatTime } from './format.ts';

export function Age({ time, now }: { time: string | null; now: number }): VNode {
  return (
    <time dateTime={time ?? undefined} title={time ? formatTime(time) : undefined}>
      {formatAge(time, now)}
    </time>
  );
}

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

interface ChoiceProps<T> {
  label: string;
  options: readonly (readonly [value: T, text: string])[];
  value: T;
  onChoose(value: NoInfer<T>): void;
}

/** Radio buttons that look like tabs, and so keep their keyboard behaviour. */
export function Choice<T extends string>({ label, options, value, onChoose }: ChoiceProps<T>): VNode {
  return (
    <fieldset class="choice" aria-label={label}>
      {options.map(([option, text]) => (
        <label key={option}>
          <input type="radio" name={label} checked={option === value} onChange={() => onChoose(option)} />
          {text}
        </label>
      ))}
    </fieldset>
  );
}

interface PanelProps {
  id: string;
  title: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Panel({ id, title, tools, children }: PanelProps): VNode {
  return (
    <section id={id} class="panel" aria-label={title} tabIndex={-1}>
      <div class="bar">
        <h2>{title}</h2>
        {tools}
      </div>
      {children}
    </section>
  );
}

export interface Column<Row> {
  title: string;
  cell(row: Row): ComponentChildren;
  class?: 'number' | 'actions';
}

interface TableProps<Row> {
  columns: Column<Row>[];
  rows: Row[];
  keyOf(row: Row): string;
}

/** On a narrow screen each row becomes a card, whose cells show their `data-title`. */
export function Table<Row>({ columns, rows, keyOf }: TableProps<Row>): VNode {
  return (
    <table>
      <thead>
        <tr>
          {columns.map((column) => (
            <th key={column.title} scope="col" class={column.class}>
              {column.title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {columns.map((column) => (
              <td key={column.title} class={column.class} data-title={column.title}>
                {column.cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
