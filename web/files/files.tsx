import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { type FileInfo, getFiles, type Status } from '../api.ts';
import { legible } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Panel } from '../parts.tsx';
import { ConfirmDelete } from './confirm-delete.tsx';
import { FileTable } from './file-table.tsx';
import { type Filter, Filters, linkTo, useFilter } from './filters.tsx';

interface Props {
  status: Status;
  readOnly: boolean;
  changes: number;
  onChange(): void;
  children: ComponentChildren;
}

const pageSize = 25;

function emptyText({ q, producer, filename, cursor, state }: Filter): string {
  if (q || producer || filename || cursor) return 'No file matches.';
  return {
    complete: 'No files yet. Put one in a watched folder, or drop it on this page.',
    receiving: 'Nothing is being received.',
    deleted: 'Nothing has been deleted.',
  }[state];
}

export function Files({ status, readOnly, changes, onChange, children }: Props): VNode {
  const [filter, changeFilter] = useFilter();
  const [doomed, setDoomed] = useState<FileInfo>();
  const [notice, setNotice] = useState('');
  const { value: page, error } = usePoll(
    async (signal) => ({ ...(await getFiles({ ...filter, limit: pageSize }, signal)), filter }),
    [filter, changes],
    // A search may read the whole catalogue.
    filter.q ? 60_000 : 2000,
  );
  const deleted = (text: string): void => {
    setNotice(text);
    onChange();
  };
  const content = (): VNode => {
    if (error) return <p class="empty bad">The files could not be listed: {error}.</p>;
    if (!page) return <p class="empty">Loading…</p>;
    if (page.files.length === 0) return <p class="empty">{emptyText(page.filter)}</p>;
    return <FileTable page={page} status={status} asVersions={page.filter.filename !== ''} onDelete={setDoomed} />;
  };
  return (
    <Panel id="files" title="Files" tools={<Filters status={status} filter={filter} onChange={changeFilter} />}>
      {children}
      <p class="notice good" role="status">
        {notice}
      </p>
      {filter.filename && (
        <div class="bar">
          <h3>
            Versions of <code>{legible(filter.filename)}</code>
          </h3>
          <a href={linkTo({ state: filter.state })}>All files</a>
        </div>
      )}
      {page?.filter.q && page.mode !== 'index' && !error && (
        <p class="quiet">Only names are searched{page.mode ? ', since this node has no search index' : ''}.</p>
      )}
      {content()}
      <nav class="pages" aria-label="Pages">
        {filter.cursor && (
          <a href={linkTo({ ...filter, cursor: '' })}>{page?.mode === 'index' ? 'Best matches' : 'Newest'}</a>
        )}
        {page?.next && (
          <a href={linkTo({ ...page.filter, cursor: page.next })}>{page.mode === 'index' ? 'More' : 'Older'}</a>
        )}
      </nav>
      {doomed && (
        <ConfirmDelete file={doomed} readOnly={readOnly} onDeleted={deleted} onClose={() => setDoomed(undefined)} />
      )}
    </Panel>
  );
}
