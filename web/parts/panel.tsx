import type { ComponentChildren, VNode } from 'preact';
import { linkTo, readAddress } from '../route.ts';

interface PanelProps {
  title: string;
  /** In place of the title. */
  heading?: ComponentChildren;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Panel({ title, heading = title, tools, children }: PanelProps): VNode {
  return (
    <section class="panel stack" aria-label={title} tabIndex={-1}>
      <div class="bar">
        <h2>{heading}</h2>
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
  columns: (Column<Row> | false)[];
  rows: Row[];
  keyOf(row: Row, index: number): string;
}

/** On a narrow screen each row becomes a card, whose cells show their `data-title`. */
export function Table<Row>({ columns: all, rows, keyOf }: TableProps<Row>): VNode {
  const columns = all.filter((column) => column !== false);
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
        {rows.map((row, i) => (
          <tr key={keyOf(row, i)}>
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

export const pageSize = 50;

/** A cursor leads only onwards. The browser's Back gives the page before. */
export function Pages({ next }: { next: string | null }): VNode | null {
  const { page, params } = readAddress();
  return next || params.cursor ? (
    <nav class="pages" aria-label="Pages">
      {params.cursor && <a href={linkTo(page, { ...params, cursor: '' })}>First page</a>}
      {next && <a href={linkTo(page, { ...params, cursor: next })}>Next page</a>}
    </nav>
  ) : null;
}

/** Terms and their values. One without a value is left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
  return (
    <dl>
      {Object.entries(of).map(
        ([term, value]) => value && [<dt key={term}>{term}</dt>, <dd key={`${term}:`}>{value}</dd>],
      )}
    </dl>
  );
}
