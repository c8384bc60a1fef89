import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { TreePage } from '../../shared/protocol/names.ts';
import { get, getUsage, nextRows } from '../api.ts';
import { counted, formatCount, formatSize, legible } from '../format.ts';
import { useLoad } from '../load.ts';
import { TextFilter } from '../parts/filters.tsx';
import { Behind, Empty, Failure, Loaded } from '../parts/notices.tsx';
import { type Column, Pages, pageSize, Table } from '../parts/panel.tsx';
import { Name, Time } from '../parts/text.tsx';
import { linkTo, type Params } from '../route.ts';
import { ArchiveButton } from './archive.tsx';
import { FileActions, Holders, sizeOf } from './file-cells.tsx';

interface Row {
  name: string;
  /** Absent for a folder. */
  file?: TreePage['files'][number];
}

/** One level of the mesh's names. Without a producer, the folders are the producers. */
export function Folder({ params: { producer, folder: given = '', start = '', cursor } }: { params: Params }): VNode {
  const folder = producer ? given.replace(/[^/]$/, '$&/') : '';
  const prefix = producer && folder + start;
  const level = useLoad(
    (signal) =>
      nextRows(
        cursor,
        (cursor) => get<'listProducers'>('tree/', signal, { producer, prefix, cursor, limit: pageSize }),
        ({ folders, files }) => folders.length + files.length,
      ),
    [producer, prefix, cursor],
    3000,
  );
  // Apart and seldom, since it reads every record below the folder. A new subfolder is a reason, another page is none.
  const subfolders = useRef<unknown>(null);
  if (!cursor && !start && level.value) subfolders.current = level.value.folders;
  const usage = useLoad(
    (signal) => getUsage(signal, { producer, prefix: folder }),
    [producer, folder, subfolders.current],
    60_000,
  );
  const sizes = new Map(usage.value?.rows.map(({ name, stored }) => [name, stored]));
  const paramsOf = ({ name }: Row): Params =>
    producer ? { producer, folder: `${folder}${name}/` } : { producer: name };
  const amountOf = (row: Row): { files: number; bytes: number } | undefined =>
    sizes.get(paramsOf(row).folder ?? row.name);
  const columns: (Column<Row> | false)[] = [
    {
      title: producer ? 'Name' : 'Producer',
      cell: (row) => (
        <a
          class={row.file ? 'file' : 'folder'}
          href={linkTo('files', row.file ? { producer, filename: row.file.filename } : paramsOf(row))}
        >
          <Name text={row.name + (producer && !row.file ? '/' : '') || '(no name)'} whole={Boolean(producer)} />
        </a>
      ),
    },
    {
      title: 'Size',
      class: 'number',
      cell(row) {
        const amount = amountOf(row);
        return row.file ? sizeOf(row.file) : amount && formatSize(amount.bytes);
      },
    },
    {
      title: 'Files',
      class: 'number',
      cell(row) {
        const amount = !row.file && amountOf(row);
        return amount && formatCount(amount.files);
      },
    },
    Boolean(producer) && {
      title: 'Modified',
      cell: ({ file }) => file && <Time time={file.mtime ?? file.timestamp} />,
    },
    Boolean(producer) && { title: 'Held by', cell: ({ file }) => file && <Holders file={file} /> },
    {
      title: 'Actions',
      class: 'actions',
      cell: (row) =>
        row.file ? (
          <FileActions file={row.file} />
        ) : (
          <ArchiveButton of={paramsOf(row)} label={`Download ${legible(row.name)}`} />
        ),
    },
  ];
  const total = usage.value?.total.stored;
  const emptyText = producer ? 'No file is in this folder.' : 'No files yet. Put one in a watched folder.';
  return (
    <>
      <div class="bar">
        <span class="quiet">
          {total ? `${formatSize(total.bytes)} in ${counted(total.files, 'file')}, with all versions` : ''}
        </span>
        {producer && <TextFilter name="start" label="Name starts with" />}
        {producer && total?.files !== 0 && (
          <ArchiveButton of={{ producer, folder }}>Download this folder</ArchiveButton>
        )}
      </div>
      <Behind behind={usage.value?.behind} />
      <Failure error={!level.error && usage.error ? `the sizes are unknown: ${usage.error}` : undefined} />
      <Loaded of={level}>
        {({ folders, files, next }) => {
          const rows: Row[] = [
            ...folders.map((name) => ({ name })),
            ...files.map((file) => ({ name: file.name, file })),
          ];
          return (
            <>
              {rows.length > 0 ? (
                <Table columns={columns} rows={rows} keyOf={({ name, file }) => (file ? name : `${name}/`)} />
              ) : (
                <Empty>{start ? 'No name starts like that. Capitals count.' : emptyText}</Empty>
              )}
              <Pages next={next} />
            </>
          );
        }}
      </Loaded>
    </>
  );
}
