import type { VNode } from 'preact';
import type { Peer, Status } from '../api.ts';
import { formatCount, formatSize } from '../format.ts';
import { type Column, Panel, Table } from '../parts/panel.tsx';
import { Age, Badge, type Tone } from '../parts/text.tsx';
import { consoleOf } from '../route.ts';

type Health = [Tone, string];

interface Row {
  name: string;
  href?: string;
  health: Health;
  backlog: number;
  missing: number | undefined;
  lastSync: string | null;
}

function ownHealth({ full }: Status, stale: boolean): Health {
  if (stale) return ['bad', 'No answer'];
  return full ? ['bad', 'Full'] : ['good', 'Up'];
}

function peerHealth({ healthy, enabled }: Peer, known: boolean): Health {
  if (!enabled) return ['plain', 'Disabled'];
  if (healthy === false) return ['bad', 'Failing'];
  return healthy && known ? ['good', 'Up'] : ['plain', 'Unknown'];
}

export function Nodes({ status, stale }: { status: Status; stale: boolean }): VNode {
  const { name, backlog, lastSync, scoped, storedBytes, freeBytes } = status;
  // Without ticks no peer is called, so what the node knows of their health goes stale too.
  const known = !stale && !status.findings?.some(({ kind, subject }) => kind === 'ticks' && subject === name);
  const peers = status.peers.map((peer) => ({
    name: peer.name,
    href: consoleOf(peer),
    health: peerHealth(peer, known),
    missing: peer.filesMissing,
    backlog: peer.backlog,
    lastSync: peer.lastSeen,
  }));
  const rows: Row[] = [
    { name, health: ownHealth(status, stale), backlog, missing: status.refill.filesMissing, lastSync },
    ...peers,
  ];
  const columns: (Column<Row> | false)[] = [
    { title: 'Node', cell: (row) => (row.href ? <a href={row.href}>{row.name}</a> : `${row.name} (this one)`) },
    { title: 'Health', cell: ({ health: [tone, text] }) => <Badge tone={tone}>{text}</Badge> },
    !scoped && {
      title: 'Backlog',
      class: 'number',
      cell: (row) => `${formatCount(row.backlog)}${row.backlog === status.countLimit ? '+' : ''}`,
    },
    {
      title: 'Files missing',
      class: 'number',
      cell: ({ missing }) => (missing === undefined ? '?' : formatCount(missing)),
    },
    { title: 'Last sync', cell: (row) => <Age time={row.lastSync} /> },
  ];
  const space = `${name}: ${formatSize(storedBytes)} stored, ${formatSize(freeBytes)} free`;
  return (
    <Panel title="Nodes" tools={!scoped && <span class="quiet">{space}</span>}>
      <Table columns={columns} rows={rows} keyOf={(row) => row.name} />
    </Panel>
  );
}
