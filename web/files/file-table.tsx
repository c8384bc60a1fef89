import type { VNode } from 'preact';
import { piecesOf } from '../../shared/search/snippets.ts';
import { contentUrl, type FileInfo, type Found, type Listing, type Snippet, type Status } from '../api.ts';
import { formatCount, formatSize, formatTime, legible } from '../format.ts';
import { Age, Badge, type Column, Table } from '../parts.tsx';
import { linkTo } from './filters.tsx';

interface Props {
  page: Listing;
  status: Status;
  /** The rows share one name, so each shows what sets it apart instead. */
  asVersions: boolean;
  onDelete(file: FileInfo): void;
}

function Holders({ file: { heldBy }, nodes }: { file: FileInfo; nodes: number }): VNode {
  if (heldBy.length === 0) return <span class="quiet">none</span>;
  return <Badge tone={heldBy.length > nodes / 2 ? 'good' : 'warn'}>{heldBy.join(' ')}</Badge>;
}

function Version({ file: { id, timestamp, sha256 } }: { file: FileInfo }): VNode {
  return (
    <>
      {formatTime(timestamp)}
      <code class="checksum">id {id}</code>
      {sha256 && <code class="checksum">SHA-256 {sha256}</code>}
    </>
  );
}

function Excerpt(snippet: Snippet): VNode {
  const pieces = piecesOf(snippet).map(legible);
  return <p class="snippet">{pieces.map((piece, i) => (i % 2 === 1 ? <mark key={i}>{piece}</mark> : piece))}</p>;
}

function Name({ file: { producer, filename, state, snippets = [] } }: { file: Found }): VNode {
  return (
    <>
      <a href={linkTo({ producer, filename, state })} title="Show its versions">
        {legible(filename)}
      </a>
      {snippets.map((snippet) => (
        <Excerpt key={snippet.text} {...snippet} />
      ))}
    </>
  );
}

function Progress({ file: { total, storedAt }, done }: { file: FileInfo; done: number }): VNode {
  return (
    <span class="progress">
      <progress max={total} value={done} aria-label="Fragments received" /> {formatCount(done)} of {formatCount(total)}
      {storedAt && <Badge tone="bad">Damaged</Badge>}
    </span>
  );
}

export function FileTable({ page: { files, progress }, status, asVersions, onDelete }: Props): VNode {
  const state = files[0]?.state ?? 'complete';
  const when: Record<FileInfo['state'], Column<FileInfo>> = {
    complete: { title: 'Stored', cell: ({ storedAt }) => <Age time={storedAt} now={status.now} /> },
    deleted: { title: 'Deleted', cell: ({ deletedAt }) => <Age time={deletedAt} now={status.now} /> },
    receiving: { title: 'Fragments', cell: (file) => <Progress file={file} done={progress[file.id] ?? 0} /> },
  };
  const actions = (file: FileInfo): VNode => (
    <>
      {file.storedAt && (
        <a class="button" href={contentUrl(file)} download aria-label={`Download ${legible(file.filename)}`}>
          Download
        </a>
      )}
      <button type="button" aria-label={`Delete ${legible(file.filename)}`} onClick={() => onDelete(file)}>
        Delete
      </button>
    </>
  );
  const columns: Column<FileInfo>[] = [
    asVersions
      ? { title: 'Version', cell: (file) => <Version file={file} /> }
      : { title: 'Name', cell: (file) => <Name file={file} /> },
    { title: 'Producer', cell: ({ producer }) => legible(producer) },
    { title: 'Size', class: 'number', cell: ({ size }) => (size === null ? '–' : formatSize(size)) },
    when[state],
  ];
  if (state !== 'deleted') {
    columns.push(
      { title: 'Held by', cell: (file) => <Holders file={file} nodes={status.peers.length + 1} /> },
      { title: 'Actions', class: 'actions', cell: actions },
    );
  }
  // The node lists by arrival, but the producer's clock says which version is newer.
  const rows = asVersions ? files.toSorted((a, b) => Date.parse(b.timestamp) - Date.parse(a.timestamp)) : files;
  return <Table columns={columns} rows={rows} keyOf={({ id }) => id} />;
}
