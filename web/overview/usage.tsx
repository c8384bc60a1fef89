import type { VNode } from 'preact';
import type { PlaceStatus } from '../../shared/protocol/status.ts';
import type { UsageRow } from '../../shared/protocol/usage.ts';
import { getUsage, type Status } from '../api.ts';
import { useViewer } from '../context.ts';
import { counted, formatCount, formatSize, legible } from '../format.ts';
import { useLoad } from '../load.ts';
import { Behind, Empty, Loaded } from '../parts/notices.tsx';
import { type Column, Panel, Table } from '../parts/panel.tsx';
import { Badge, Name } from '../parts/text.tsx';
import { linkTo } from '../route.ts';

function amount({ files, bytes }: UsageRow['stored']): string {
  return files === 0 ? '–' : `${formatSize(bytes)} in ${counted(files, 'file')}`;
}

function ByProducer(): VNode {
  const usage = useLoad((signal) => getUsage(signal, {}), null, 60_000);
  const columns = (all: number): Column<UsageRow>[] => [
    {
      title: 'Producer',
      cell: ({ name }) => (
        <a href={linkTo('files', { producer: name })}>
          <Name text={name} />
        </a>
      ),
    },
    {
      title: 'Share',
      cell: ({ name, stored }) => (
        <progress max={all || 1} value={stored.bytes} aria-label={`Share of ${legible(name)}`} />
      ),
    },
    { title: 'Size', class: 'number', cell: ({ stored }) => formatSize(stored.bytes) },
    { title: 'Files', class: 'number', cell: ({ stored }) => formatCount(stored.files) },
    { title: 'Unfinished', class: 'number', cell: ({ unfinished }) => amount(unfinished) },
    { title: 'In the trash', class: 'number', cell: ({ trash }) => amount(trash) },
  ];
  return (
    <Panel title="By producer" tools={usage.value && <strong>{amount(usage.value.total.stored)}</strong>}>
      <Loaded of={usage}>
        {({ rows, total, behind }) => (
          <>
            <Behind behind={behind} />
            {rows.length === 0 ? (
              <Empty>No files yet.</Empty>
            ) : (
              <Table
                columns={columns(total.stored.bytes)}
                rows={rows.toSorted((a, b) => b.stored.bytes - a.stored.bytes)}
                keyOf={({ name }) => name}
              />
            )}
            <p class="quiet">One copy of every version, before compression.</p>
          </>
        )}
      </Loaded>
    </Panel>
  );
}

type Place = Pick<PlaceStatus, 'target' | 'bytes' | 'freeBytes' | 'error'> & { use: string };

const uses = { hot: 'Large bytes', cold: 'Old large bytes', earlier: 'No longer written to' };

function ByPlace({
  status: { name, places = [], storedBytes, freeBytes },
  stale,
}: {
  status: Status;
  stale: boolean;
}): VNode {
  const hot = places.find(({ role }) => role === 'hot');
  const mongo: Place = {
    target: 'MongoDB',
    use: hot ? 'Records and small files' : 'Records and bytes',
    bytes: places.reduce((rest, { bytes }) => rest - bytes, storedBytes),
    // The status has only the lesser of the two.
    freeBytes: hot?.freeBytes === freeBytes ? null : freeBytes,
    error: null,
  };
  const rows = [
    mongo,
    ...places.map((place) => ({ ...place, use: uses[place.role] + (place.encrypted ? ', encrypted' : '') })),
  ];
  const columns: Column<Place>[] = [
    { title: 'Place', cell: ({ target }) => <Name text={target} whole /> },
    { title: 'Holds', cell: ({ use }) => use },
    {
      title: 'State',
      cell: ({ error }) =>
        stale ? (
          <Badge tone="plain">Unknown</Badge>
        ) : error ? (
          [
            <Badge key="" tone="bad">
              Away
            </Badge>,
            ` ${error}`,
          ]
        ) : (
          <Badge tone="good">Up</Badge>
        ),
    },
    { title: 'Used', class: 'number', cell: ({ bytes }) => formatSize(bytes) },
    { title: 'Free', class: 'number', cell: ({ freeBytes }) => (freeBytes === null ? '–' : formatSize(freeBytes)) },
  ];
  return (
    <Panel title="By place" tools={<span class="quiet">On node {name}, after compression</span>}>
      <Table columns={columns} rows={rows} keyOf={({ target }) => target} />
    </Panel>
  );
}

export function Usage(): VNode {
  const { status, stale } = useViewer();
  return (
    <>
      <ByProducer />
      {status && !status.scoped && <ByPlace status={status} stale={stale} />}
    </>
  );
}
