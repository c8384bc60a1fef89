import type { VNode } from 'preact';
import type { RunFile, RunInfo } from '../../shared/protocol/runs.ts';
import { contentUrl, get } from '../api.ts';
import { ArchiveButton } from '../files/archive.tsx';
import { Holders } from '../files/file-cells.tsx';
import { ShareButton } from '../files/share.tsx';
import { counted, formatSize, legible, sentence } from '../format.ts';
import { useLoad } from '../load.ts';
import { Loaded } from '../parts/notices.tsx';
import { type Column, Facts, Pages, Panel, Table } from '../parts/panel.tsx';
import { Badge, Name, Time } from '../parts/text.tsx';
import { urlOf } from '../request.ts';
import { linkTo } from '../route.ts';

export function RunState({ run: { state, reason, deliveredTo } }: { run: RunInfo }): VNode {
  return (
    <>
      <Badge tone={({ complete: 'good', incomplete: 'bad', deleted: 'plain' } as const)[state]}>
        {sentence(state).slice(0, -1)}
      </Badge>{' '}
      {deliveredTo.length > 0 && <Badge tone="plain">Delivered</Badge>}
      {reason && <p class="snippet">{legible(sentence(reason))}</p>}
    </>
  );
}

/** Only a complete run is handed out. */
export function RunActions({ run: { id, name, producer, state, deleted } }: { run: RunInfo }): VNode {
  return (
    <>
      {state === 'complete' && <ArchiveButton of={{ run: id }} label={`Download ${legible(name)}`} />}
      {state === 'complete' && <ShareButton subject={{ run: id }} name={legible(name)} />}
      {deleted > 0 && (
        <a class="button" href={linkTo('trash', { producer, prefix: `${name}/` })}>
          Look in the trash
        </a>
      )}
    </>
  );
}

const columns: Column<RunFile>[] = [
  {
    title: 'Path',
    cell: ({ path, marker }) => [
      <Name key="" text={path} whole />,
      ' ',
      marker && (
        <Badge key="marker" tone="plain">
          Marker
        </Badge>
      ),
    ],
  },
  { title: 'Size', class: 'number', cell: ({ size }) => formatSize(size) },
  {
    title: 'Held by',
    cell: ({ file }) =>
      file && file.state !== 'deleted' ? (
        <Holders file={file} />
      ) : (
        <Badge tone="bad">{file ? 'Deleted' : 'Missing'}</Badge>
      ),
  },
  {
    title: 'Actions',
    class: 'actions',
    cell: ({ file, path }) =>
      file &&
      file.state !== 'deleted' && (
        <a class="button" href={contentUrl(file)} download aria-label={`Download ${legible(path)}`}>
          Download
        </a>
      ),
  },
];

export function Run({ id, cursor }: { id: string; cursor: string | undefined }): VNode {
  // The node checks each file for this.
  const check = useLoad((signal) => get<'getRun'>(`runs/${id}`, signal, {}, 0), id, 60_000);
  const page = useLoad((signal) => get<'listRunFiles'>(`runs/${id}/files`, signal, { cursor }), [id, cursor], 60_000);
  const { value: run } = check;
  const heading = (
    <span class="path">
      <a href={linkTo('runs')}>Runs</a> / {run && <Name text={run.name} whole />}
    </span>
  );
  return (
    <Panel title="Run" heading={heading} tools={run && <RunActions run={run} />}>
      <Loaded of={check}>
        {(run) => (
          <Facts
            of={{
              State: <RunState run={run} />,
              Folder: (
                <a href={linkTo('files', { producer: run.producer, folder: `${run.name}/` })}>
                  <Name text={`${run.producer}/${run.name}/`} whole />
                </a>
              ),
              Content: `${counted(run.files, 'file')}, ${formatSize(run.size)}`,
              Closed: run.completedAt && <Time time={run.completedAt} />,
              'Delivered to':
                run.deliveredTo.length > 0 &&
                run.deliveredTo.map(({ target, path, node, at }) => (
                  <p key={`${node} ${target} ${path}`}>
                    <Name text={`${target}: ${path}`} whole /> by node {node}, <Time time={at} />
                  </p>
                )),
              Checksums: (
                <a href={urlOf(`runs/${id}/SHA256SUMS`)} download="SHA256SUMS">
                  SHA256SUMS
                </a>
              ),
            }}
          />
        )}
      </Loaded>
      {!(check.error && page.error) && (
        <Loaded of={page}>
          {({ files, folders, next }) => (
            <>
              {files.length > 0 && <Table columns={columns} rows={files} keyOf={({ path }) => path} />}
              {folders.length > 0 && <p class="quiet">Empty folders: {legible(folders.join(', '))}</p>}
              <Pages next={next} />
            </>
          )}
        </Loaded>
      )}
    </Panel>
  );
}
