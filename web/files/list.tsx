import type { VNode } from 'preact';
import type { FilesPage, SearchPage, Snippet } from '../../shared/protocol/listings.ts';
import { piecesOf, remarkOn } from '../../shared/search/snippets.ts';
import { get, nextRows } from '../api.ts';
import { legible } from '../format.ts';
import { useLoad } from '../load.ts';
import { Behind, Empty, Loaded } from '../parts/notices.tsx';
import { type Column, Pages, pageSize, Table } from '../parts/panel.tsx';
import { Age, Name } from '../parts/text.tsx';
import type { Params } from '../route.ts';
import { FileActions, FileLink, Holders, type Listed, Progress, sizeOf, withProgress } from './file-cells.tsx';

type Found = Listed & Partial<SearchPage['files'][number]>;
type Listing = Omit<FilesPage, 'files'> & { files: Found[]; mode?: SearchPage['mode'] };

function Excerpt(snippet: Snippet): VNode {
  const pieces = piecesOf(snippet).map(legible);
  return <p class="snippet">{pieces.map((piece, i) => (i % 2 === 1 ? <mark key={i}>{piece}</mark> : piece))}</p>;
}

function Title({ file }: { file: Found }): VNode {
  return (
    <>
      <FileLink {...file} />
      {file.snippets?.map((snippet) => (
        <Excerpt key={snippet.text} {...snippet} />
      ))}
      {remarkOn(file) && <p class="remark">{remarkOn(file)}</p>}
    </>
  );
}

/** This node's files, the latest first, or what a search finds. With `only`, it has so many and no further pages. */
export function FileList({
  params: { producer, filename, q, view, cursor },
  only,
}: {
  params: Params;
  only?: number;
}): VNode {
  const state = view === 'receiving' ? 'receiving' : 'complete';
  const query = { producer, filename, q, state, limit: only ?? pageSize };
  const load = async (signal: AbortSignal): Promise<Listing> => {
    // The index has only the stored files.
    const path = q && state === 'complete' ? 'search' : 'files';
    const read = (cursor?: string): Promise<Listing> => get<'listFiles' | 'search'>(path, signal, { ...query, cursor });
    const page = await nextRows(cursor, read, ({ files }) => files.length);
    return { ...page, files: await withProgress(page.files, signal) };
  };
  const columns: Column<Found>[] = [
    { title: 'Name', cell: (file) => <Title file={file} /> },
    { title: 'Producer', cell: ({ producer }) => <Name text={producer} /> },
    { title: 'Size', class: 'number', cell: sizeOf },
    state === 'complete'
      ? { title: 'Stored', cell: ({ storedAt }) => <Age time={storedAt} /> }
      : { title: 'Fragments', cell: (file) => <Progress file={file} /> },
    { title: 'Held by', cell: (file) => <Holders file={file} /> },
    { title: 'Actions', class: 'actions', cell: (file) => <FileActions file={file} /> },
  ];
  const none = state === 'complete' ? 'No files yet.' : 'Nothing is being received.';
  // A search may read the whole catalogue.
  return (
    <Loaded of={useLoad(load, [query, cursor], q ? 60_000 : 2000)}>
      {({ files, next, mode, behind }) => (
        <>
          {!only && <Behind behind={behind} />}
          {q && mode !== 'index' && (
            <p class="quiet">Only names are searched{mode ? ', since this node has no search index' : ''}.</p>
          )}
          {files.length > 0 ? (
            <Table columns={columns} rows={files} keyOf={({ id }) => id} />
          ) : (
            <Empty>{q || producer ? 'No file matches.' : none}</Empty>
          )}
          {!only && <Pages next={next} />}
        </>
      )}
    </Loaded>
  );
}
