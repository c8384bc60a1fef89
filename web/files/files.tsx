import type { VNode } from 'preact';
import { can, useViewer } from '../context.ts';
import { formatCount } from '../format.ts';
import { ChoiceFilter, ProducerFilter, TextFilter } from '../parts/filters.tsx';
import { Panel } from '../parts/panel.tsx';
import { Name } from '../parts/text.tsx';
import { linkTo, type Params } from '../route.ts';
import type { UploadQueue } from '../upload/queue.ts';
import { Upload } from '../upload/upload.tsx';
import { Folder } from './folder.tsx';
import { FileList } from './list.tsx';
import { Versions } from './versions.tsx';

/** Links to each folder above a folder or a file. */
export function Path({ producer, path = '' }: { producer?: string; path?: string }): VNode {
  const parts = path.match(/[^/]*\/|[^/]+/g) ?? [];
  const steps = [
    { text: 'Files', params: {} },
    ...(producer ? [{ text: producer, params: { producer } }] : []),
    ...parts.map((part, i) => ({
      text: part.replace(/(?<=.)\/$/s, ''),
      params: { producer, folder: parts.slice(0, i + 1).join('') },
    })),
  ];
  return (
    <span class="path">
      {steps.map(({ text, params }, i) =>
        i === steps.length - 1 ? (
          <Name key={i} text={text} whole />
        ) : (
          <span key={i}>
            <a href={linkTo('files', params)}>
              <Name text={text} />
            </a>
            {' / '}
          </span>
        ),
      )}
    </span>
  );
}

export function Files({ params, uploads }: { params: Params; uploads: UploadQueue }): VNode {
  const { session, status } = useViewer();
  const { producer, folder, filename, q, view } = params;
  if (producer && filename) {
    return (
      <Panel title="Files" heading={<Path producer={producer} path={filename} />}>
        <Versions producer={producer} filename={filename} cursor={params.cursor} />
      </Panel>
    );
  }
  const isList = Boolean(q || view || filename);
  const arriving = status?.refill.filesLeft;
  const views = [
    ['', q ? 'Stored' : 'Folders'],
    ...(q ? [] : [['latest', 'Latest'] as const]),
    ['receiving', arriving ? `Receiving (${formatCount(arriving)})` : 'Receiving'],
  ] as const;
  const tools = (
    <>
      <TextFilter name="q" label={producer ? 'Search this producer' : 'Search'} resets={{ start: '' }} />
      {isList && <ProducerFilter resets={{ folder: '' }} />}
      <ChoiceFilter name="view" label="View" options={views} resets={{ start: '' }} />
    </>
  );
  return (
    <Panel title="Files" heading={<Path producer={producer} path={isList || !producer ? '' : folder} />} tools={tools}>
      {!isList && can(session, 'send') && <Upload uploads={uploads} producer={producer} folder={producer && folder} />}
      {isList ? <FileList params={params} /> : <Folder params={params} />}
    </Panel>
  );
}
