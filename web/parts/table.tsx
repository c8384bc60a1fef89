import type { ComponentChildren, VNode } from 'preact';

export interface Column<Row> {
  title: string;
  cell(row: Row): ComponentChildren;
  class?: 'number' | 'actions';
}

interface Props<Row> {
  columns: Column<Row>[];
  rows: Row[];
  keyOf(row: Row): string;
}

/** On a narrow screen each row becomes a card, whose cells show their `data-title`. */
export function Table<Row>({ columns, rows, keyOf }: Props<Row>): VNode {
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
