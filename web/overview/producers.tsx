import type { VNode } from 'preact';
import { limits } from '../../shared/base/limits.ts';
import type { Producer, Status } from '../api.ts';
import { ageMs, formatAge, formatCount, legible } from '../format.ts';
import { type Column, Panel, Table } from '../parts/panel.tsx';
import { Age, Badge, Name, type Tone } from '../parts/text.tsx';
import { linkTo } from '../route.ts';

const counts = ['stuck', 'skipped', 'waiting', 'sending', 'held', 'kept', 'ignored'] as const;

function stateOf(producer: Producer, now: number): [Tone, string] {
  if (producer.reportedAt === null) return ['plain', 'No reports'];
  if (producer.folders?.every(({ stopped }) => stopped)) return ['plain', 'Stopped'];
  if (ageMs(producer.reportedAt, now) > limits.reportStaleMs) return ['warn', 'Silent'];
  if (producer.error) return ['bad', 'Error'];
  if (producer.stuck) return ['bad', 'Stuck'];
  const scanned = formatAge(producer.scannedAt ?? null, now);
  return ['good', producer.safeToWipe === 'yes' ? `Safe to wipe, scanned ${scanned}` : 'Watching'];
}

function Folder({ producer }: { producer: Producer }): VNode {
  const { problems = [], reportedAt } = producer;
  const summary = counts.flatMap((name) => (producer[name] ? `${formatCount(producer[name])} ${name}` : [])).join(', ');
  if (!summary) return <span class="quiet">{reportedAt && !producer.error ? 'empty' : 'unknown'}</span>;
  if (problems.length === 0) return <span>{summary}</span>;
  return (
    <details>
      <summary>{summary}</summary>
      <ul class="reasons">
        {problems.map(({ filename, state, reason }, i) => (
          <li key={i}>
            <code>{legible(filename)}</code> {state}: {legible(reason)}
          </li>
        ))}
      </ul>
    </details>
  );
}

export function Producers({ status: { producers, now }, stale }: { status: Status; stale: boolean }): VNode {
  const columns: Column<Producer>[] = [
    {
      title: 'Producer',
      cell: ({ name }) => (
        <a href={linkTo('files', { producer: name })}>
          <Name text={name} />
        </a>
      ),
    },
    {
      title: 'State',
      cell(producer) {
        // Above all, an old "safe to wipe" must not stay on show.
        if (stale) return <Badge tone="plain">Unknown</Badge>;
        const [tone, text] = stateOf(producer, now);
        return <Badge tone={tone}>{text}</Badge>;
      },
    },
    { title: 'In its folder', cell: (producer) => <Folder producer={producer} /> },
    { title: 'Last heard', cell: ({ lastSeen }) => <Age time={lastSeen} /> },
  ];
  return (
    <Panel title="Producers">
      {producers.length > 0 ? (
        <Table columns={columns} rows={producers} keyOf={({ name }) => name} />
      ) : (
        <p class="empty">
          No producer has been heard from. Start one with <code>dropmesh watch</code>.
        </p>
      )}
    </Panel>
  );
}
