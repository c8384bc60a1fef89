import type { VNode } from 'preact';
import type { RunInfo } from '../../shared/protocol/runs.ts';
import { get, nextRows } from '../api.ts';
import { formatCount, formatSize } from '../format.ts';
import { useLoad } from '../load.ts';
import { ProducerFilter, SelectFilter, TextFilter } from '../parts/filters.tsx';
import { Absent, Empty, Loaded } from '../parts/notices.tsx';
import { type Column, Pages, Panel, pageSize, Table } from '../parts/panel.tsx';
import { Age, Name } from '../parts/text.tsx';
import { linkTo, type Params } from '../route.ts';
import { Run, RunActions, RunState } from './run.tsx';

const states = [
  ['', 'Not deleted'],
  ['complete', 'Complete'],
  ['incomplete', 'Incomplete'],
  ['deleted', 'Deleted'],
] as const;

const columns: Column<RunInfo>[] = [
  {
    title: 'Name',
    cell: ({ id, name }) => (
      <a href={linkTo('runs', { id })}>
        <Name text={name} whole />
      </a>
    ),
  },
  { title: 'Producer', cell: ({ producer }) => <Name text={producer} /> },
  { title: 'State', cell: (run) => <RunState run={run} /> },
  { title: 'Files', class: 'number', cell: ({ files }) => formatCount(files) },
  { title: 'Size', class: 'number', cell: ({ size }) => formatSize(size) },
  { title: 'Closed', cell: ({ completedAt }) => completedAt && <Age time={completedAt} /> },
  { title: 'Actions', class: 'actions', cell: (run) => <RunActions run={run} /> },
];

function RunList({ params: { producer, prefix, state, cursor } }: { params: Params }): VNode {
  const query = { producer, prefix, state, limit: pageSize };
  // A run may take a check of all its files.
  const page = useLoad(
    (signal) =>
      nextRows(
        cursor,
        (cursor) => get<'listRuns'>('runs', signal, { ...query, cursor }, 0),
        ({ runs }) => runs.length,
      ),
    [query, cursor],
    5000,
  );
  const tools = (
    <>
      <TextFilter name="prefix" label="Name starts with" />
      <ProducerFilter />
      <SelectFilter name="state" label="State" options={states} />
    </>
  );
  return (
    <Panel title="Runs" tools={tools}>
      <Loaded of={page}>
        {({ runs, next, silent }) => (
          <>
            <Absent silent={silent} />
            {runs.length > 0 ? (
              <Table columns={columns} rows={runs} keyOf={({ id }) => id} />
            ) : (
              <Empty>
                {producer || prefix || state
                  ? 'No run matches.'
                  : 'No runs yet. A watcher with --marker makes one of each finished folder.'}
              </Empty>
            )}
            <Pages next={next} />
          </>
        )}
      </Loaded>
    </Panel>
  );
}

export function Runs({ params }: { params: Params }): VNode {
  return params.id ? <Run id={encodeURIComponent(params.id)} cursor={params.cursor} /> : <RunList params={params} />;
}
