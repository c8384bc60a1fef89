import type { VNode } from 'preact';
import { paddingWarning } from '../../shared/protocol/padding.ts';
import { type FileInfo, get, nextRows } from '../api.ts';
import { counted } from '../format.ts';
import { useLoad } from '../load.ts';
import { Empty, Loaded } from '../parts/notices.tsx';
import { type Column, Pages, pageSize, Table } from '../parts/panel.tsx';
import { Age, Badge, Time } from '../parts/text.tsx';
import { linkTo } from '../route.ts';
import { FileActions, Holders, type Listed, Progress, sizeOf, withProgress } from './file-cells.tsx';

interface Props {
  producer: string;
  filename: string;
  cursor: string | undefined;
}

interface Page {
  stored: FileInfo[];
  unfinished: Listed[];
  trashed: number;
  next: string | null;
}

async function read({ cursor, ...name }: Props, signal: AbortSignal): Promise<Page> {
  const query = { ...name, limit: pageSize };
  const [{ files: stored, next }, receiving, trash] = await Promise.all([
    nextRows(
      cursor,
      (cursor) => get<'listVersions'>('versions', signal, { ...query, cursor }),
      ({ files }) => files.length,
    ),
    get<'listFiles'>('files', signal, { ...query, state: 'receiving' }),
    get<'listFiles'>('files', signal, { ...query, state: 'deleted', restorable: true }),
  ]);
  // One that a peer holds, or that is damaged here, is among the stored ones.
  const unfinished = cursor ? [] : receiving.files.filter(({ storedAt, heldBy }) => !storedAt && heldBy.length === 0);
  return { stored, unfinished: await withProgress(unfinished, signal), trashed: trash.files.length, next };
}

/** The versions of one name, newest first by the producer's clock. */
export function Versions(props: Props): VNode {
  const { producer, filename, cursor } = props;
  const columns = (newest: string | undefined): Column<Listed>[] => [
    {
      title: 'Version',
      cell: (file) => (
        <>
          <Time time={file.timestamp} /> {file.id === newest && <Badge tone="plain">Newest</Badge>}
          <code class="checksum">id {file.id}</code>
          {file.sha256 && <code class="checksum">SHA-256 {file.sha256}</code>}
          {paddingWarning(file) && <p class="remark">{paddingWarning(file)}</p>}
        </>
      ),
    },
    { title: 'Size', class: 'number', cell: sizeOf },
    {
      title: 'Stored',
      cell: (file) => (file.present === undefined ? <Age time={file.storedAt} /> : <Progress file={file} />),
    },
    { title: 'Held by', cell: (file) => <Holders file={file} /> },
    { title: 'Actions', class: 'actions', cell: (file) => <FileActions file={file} /> },
  ];
  return (
    <Loaded of={useLoad((signal) => read(props, signal), [producer, filename, cursor], 2000)}>
      {({ stored, unfinished, trashed, next }) => (
        <>
          {stored.length + unfinished.length > 0 ? (
            <Table
              columns={columns(cursor ? undefined : stored[0]?.id)}
              rows={[...unfinished, ...stored]}
              keyOf={({ id }) => id}
            />
          ) : (
            <Empty>No stored file has this name.</Empty>
          )}
          {trashed > 0 && (
            <a href={linkTo('trash', { producer, filename })}>
              {trashed < pageSize ? counted(trashed, 'version') : 'More'} in the trash
            </a>
          )}
          <Pages next={next} />
        </>
      )}
    </Loaded>
  );
}
