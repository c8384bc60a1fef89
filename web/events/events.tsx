import type { VNode } from 'preact';
import type { Channel, EventsStatus } from '../../shared/protocol/events.ts';
import type { ParkedMessage } from '../../shared/protocol/status.ts';
import { get, retryMessages } from '../api.ts';
import { can, useViewer } from '../context.ts';
import { FileLink } from '../files/file-cells.tsx';
import { counted, formatCount, legible } from '../format.ts';
import { useLoad } from '../load.ts';
import { ActionButton, Empty, Failure, Loaded, notify } from '../parts/notices.tsx';
import { type Column, Panel, Table } from '../parts/panel.tsx';
import { Age, Badge, Name } from '../parts/text.tsx';

function figure(value: number | null): string {
  return value === null ? '–' : formatCount(value);
}

const consumerColumns: Column<Channel['consumers'][number]>[] = [
  { title: 'Consumer', cell: ({ name }) => legible(name) },
  { title: 'Consumed', class: 'number', cell: ({ consumed }) => figure(consumed) },
  { title: 'A second', class: 'number', cell: ({ consumedRate }) => figure(consumedRate) },
  { title: 'Lag', class: 'number', cell: ({ lag }) => figure(lag) },
];

function ChannelCard({ channel }: { channel: Channel }): VNode {
  const { name, address, produced, producedRate, consumers, waiting, parked, lastError, latest } = channel;
  return (
    <article class="card" aria-label={name}>
      <div class="bar">
        <h3>
          {name} <span class="quiet">{address}</span>
        </h3>
        <span>
          {figure(produced)} produced, {figure(producedRate)} a second
        </span>
        <Badge tone={waiting > 0 && lastError ? 'warn' : 'plain'}>{formatCount(waiting)} in the outbox</Badge>
        <Badge tone={parked > 0 ? 'bad' : 'plain'}>{formatCount(parked)} parked</Badge>
      </div>
      <Failure error={lastError ?? undefined} />
      {consumers.length > 0 && <Table columns={consumerColumns} rows={consumers} keyOf={({ name }) => name} />}
      <ul class="reasons" aria-label="Latest messages">
        {latest.map(({ id, type, producer, filename, at }) => (
          <li key={id + at}>
            <Age time={at} /> · {type} · <Name text={producer} /> · <code>{legible(filename)}</code>
          </li>
        ))}
      </ul>
    </article>
  );
}

function SetAside({ count, latest }: NonNullable<EventsStatus['setAside']>): VNode {
  return (
    <details class="card">
      <summary>The indexers have set {counted(count, 'message')} aside</summary>
      <ul class="reasons">
        {latest.map(({ at, reason, message }) => (
          <li key={message}>
            <Age time={at} /> · {reason} <code class="checksum">{legible(message)}</code>
          </li>
        ))}
      </ul>
    </details>
  );
}

type Row = ParkedMessage & { node: string };

/** The messages of all nodes that their targets have refused too often. */
function Parked(): VNode | null {
  const { session, status } = useViewer();
  const rows = (status ? [status, ...status.peers] : []).flatMap(({ name, parked = [] }) =>
    parked.map((one) => ({ ...one, node: name })),
  );
  const retry = ({ node, id }: Row): Promise<void> =>
    retryMessages(node, { ids: [id] }).then(() => notify({ text: 'It will be tried again.' }));
  const columns: (Column<Row> | false)[] = [
    {
      title: 'File',
      cell({ producer, filename }) {
        if (!producer || !filename) return '–';
        return filename.endsWith('/') ? (
          <Name text={filename} whole />
        ) : (
          <FileLink producer={producer} filename={filename} />
        );
      },
    },
    { title: 'Message', cell: ({ topic }) => topic },
    { title: 'For', cell: ({ target }) => target },
    { title: 'Node', cell: ({ node }) => node },
    { title: 'Saved', cell: ({ createdAt }) => <Age time={createdAt} /> },
    { title: 'Error', cell: ({ lastError }) => <Name text={lastError} whole /> },
    can(session, 'full') && {
      title: 'Actions',
      class: 'actions',
      cell: (row) => (
        <ActionButton label={`Retry ${legible(row.filename ?? row.topic)}`} onAct={() => retry(row)}>
          Retry
        </ActionButton>
      ),
    },
  ];
  return rows.length > 0 ? (
    <Panel title="Parked messages">
      <Table columns={columns} rows={rows} keyOf={({ node, id }) => `${node} ${id}`} />
    </Panel>
  ) : null;
}

export function Events(): VNode {
  return (
    <>
      <Parked />
      <Panel title="Events">
        <Loaded of={useLoad((signal) => get<'getEvents'>('events', signal), null, 2000)}>
          {({ channels, setAside }) => (
            <>
              {channels.length === 0 && <Empty>This node sends no events. Give it a --webhook, or --kafka.</Empty>}
              {channels.map((channel) => (
                <ChannelCard key={channel.name} channel={channel} />
              ))}
              {setAside && setAside.count > 0 && <SetAside {...setAside} />}
            </>
          )}
        </Loaded>
      </Panel>
    </>
  );
}
