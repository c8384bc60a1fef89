import type { VNode } from 'preact';
import type { AuditRow } from '../../shared/protocol/audit.ts';
import { get, nextRows } from '../api.ts';
import { can, useViewer } from '../context.ts';
import { FileLink } from '../files/file-cells.tsx';
import { formatCount, legible } from '../format.ts';
import { useLoad } from '../load.ts';
import { ProducerFilter, SelectFilter, TextFilter } from '../parts/filters.tsx';
import { Absent, Empty, Loaded } from '../parts/notices.tsx';
import { type Column, Pages, Panel, pageSize, Table } from '../parts/panel.tsx';
import { Badge, Name, Time } from '../parts/text.tsx';
import type { Params } from '../route.ts';

const actions: Record<AuditRow['action'], string> = {
  get: 'Download',
  delete: 'Deletion',
  restore: 'Restore',
  share: 'Link',
  key: 'Key',
  task: 'Task',
  denied: 'Refusal',
};

function Subject({ row: { producer, filename, detail } }: { row: AuditRow }): VNode {
  const isLinked = can(useViewer().session, 'read') && !filename?.endsWith('/');
  return (
    <>
      {producer && filename && (
        <p>
          <Name text={producer} /> /{' '}
          {isLinked ? <FileLink producer={producer} filename={filename} /> : <Name text={filename} whole />}
        </p>
      )}
      {detail && <p class="snippet">{legible(detail)}</p>}
    </>
  );
}

const columns: Column<AuditRow>[] = [
  { title: 'Time', cell: ({ at }) => <Time time={at} /> },
  {
    title: 'Action',
    cell: ({ action, count }) => (
      <Badge tone={action === 'denied' ? 'warn' : 'plain'}>
        {actions[action]}
        {count > 1 && ` × ${formatCount(count)}`}
      </Badge>
    ),
  },
  { title: 'About', cell: (row) => <Subject row={row} /> },
  { title: 'Key', cell: ({ key }) => key ?? '–' },
  { title: 'Address', cell: ({ address }) => address ?? '–' },
  { title: 'Node', cell: ({ node }) => node },
];

export function Audit({ params: { producer, prefix, key, action, cursor } }: { params: Params }): VNode {
  const query = { producer, prefix, key, action, order: 'newest', limit: pageSize };
  const page = useLoad(
    (signal) =>
      nextRows(
        cursor,
        (cursor) => get<'getAudit'>('audit', signal, { ...query, cursor }),
        ({ rows }) => rows.length,
      ),
    [query, cursor],
    30_000,
  );
  const tools = (
    <>
      <TextFilter name="prefix" label="Name starts with" />
      <TextFilter name="key" label="Key" />
      <ProducerFilter />
      <SelectFilter name="action" label="Action" options={[['', 'All actions'], ...Object.entries(actions)]} />
    </>
  );
  return (
    <Panel title="Audit" tools={tools}>
      <Loaded of={page}>
        {({ rows, next, ...absent }) => (
          <>
            <Absent {...absent} />
            {rows.length > 0 ? (
              <Table columns={columns} rows={rows} keyOf={({ at, node }, i) => `${at} ${node} ${rows.length - i}`} />
            ) : (
              <Empty>Nothing like that is in the logs.</Empty>
            )}
            <Pages next={next} />
          </>
        )}
      </Loaded>
    </Panel>
  );
}
