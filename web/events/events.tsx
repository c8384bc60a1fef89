import type { VNode } from 'preact';
import type { Channel, EventsStatus } from '../../shared/protocol/events.ts';
import { getEvents } from '../api.ts';
import { counted, formatCount, legible } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Age, Badge, type Column, Panel, Table } from '../parts.tsx';

function figure(value: number | null): string {
  return value === null ? '–' : formatCount(value);
}

const consumerColumns: Column<Channel['consumers'][number]>[] = [
  { title: 'Consumer', cell: ({ name }) => legible(name) },
  { title: 'Consumed', class: 'number', cell: ({ consumed }) => figure(consumed) },
  { title: 'A second', class: 'number', cell: ({ consumedRate }) => figure(consumedRate) },
  { title: 'Lag', class: 'number', cell: ({ lag }) => figure(lag) },
];

function ChannelCard({ channel, now }: { channel: Channel; now: number }): VNode {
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
      {lastError && <p class="notice warn">{lastError}</p>}
      {consumers.length > 0 && <Table columns={consumerColumns} rows={consumers} keyOf={({ name }) => name} />}
      <ul class="reasons" aria-label="Latest messages">
        {latest.map(({ id, type, producer, filename, at }) => (
          <li key={id + at}>
            <Age time={at} now={now} /> · {type} · {legible(producer)} · <code>{legible(filename)}</code>
          </li>
        ))}
      </ul>
    </article>
  );
}

function SetAside({ count, latest, now }: NonNullable<EventsStatus['setAside']> & { now: number }): VNode {
  return (
    <details class="card">
      <summary>The indexers have set {counted(count, 'message')} aside</summary>
      <ul class="reasons">
        {latest.map(({ at, reason, message }) => (
          <li key={message}>
            <Age time={at} now={now} /> · {reason} <code class="checksum">{legible(message)}</code>
          </li>
        ))}
      </ul>
    </details>
  );
}

export function Events({ now }: { now: number }): VNode {
  const { value: status, error } = usePoll(getEvents, null, 2000);
  return (
    <Panel id="channels" title="Events">
      {error && <p class="notice bad">The events could not be shown: {error}.</p>}
      {status?.channels.length === 0 && (
        <p class="empty">This node sends no events. Give it a --webhook, or --kafka.</p>
      )}
      {status?.channels.map((channel) => (
        <ChannelCard key={channel.name} channel={channel} now={now} />
      ))}
      {status?.setAside && status.setAside.count > 0 && <SetAside {...status.setAside} now={now} />}
    </Panel>
  );
}
