import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { useViewer } from '../context.ts';
import { legible } from '../format.ts';
import { Panel } from '../parts/panel.tsx';
import { type DroppedFile, sourceOf, useDropped } from './dropped.ts';
import type { UploadQueue } from './queue.ts';

interface Props {
  uploads: UploadQueue;
  /** The folder that is on show. Without one, it asks for the producer. */
  producer?: string;
  folder?: string;
}

/** While it is there, the whole window takes files. */
export function Upload({ uploads, producer: shown, folder: given = '' }: Props): VNode {
  const { producers, prefix } = useViewer().session;
  const first = producers?.[0] ?? 'console';
  const [typed, setTyped] = useState(first);
  const producer = shown ?? (typed.trim() || first);
  // Above a key's own folder, files go into that.
  const own = prefix?.replace(/[^/]*$/, '') ?? '';
  const folder = own.startsWith(given) ? own : given.replace(/[^/]$/, '$&/');
  const send = (sources: DroppedFile[]): void => uploads.add(sources, producer, folder);
  const dragging = useDropped(send);
  const pick = ({ currentTarget: input }: { currentTarget: HTMLInputElement }): void => {
    send([...(input.files ?? [])].map(sourceOf));
    // Or the same file could not be chosen twice.
    input.value = '';
  };
  const place = legible(`${producer}/${folder}`);
  return (
    <div class="bar upload">
      <span class="quiet">
        Drop files or folders here to store them in <code>{place}</code>
      </span>
      {!shown && (
        <label>
          Producer{' '}
          <input type="text" defaultValue={first} onInput={({ currentTarget }) => setTyped(currentTarget.value)} />
        </label>
      )}
      <label class="button">
        Upload files
        <input type="file" multiple onChange={pick} />
      </label>
      <label class="button">
        Upload a folder
        <input type="file" ref={(input) => input?.setAttribute('webkitdirectory', '')} onChange={pick} />
      </label>
      {dragging && <div class="curtain">Drop to store in {place}</div>}
    </div>
  );
}

/** For a key that may send, and not look. */
export function UploadPage({ uploads }: Pick<Props, 'uploads'>): VNode {
  return (
    <Panel title="Upload">
      <Upload uploads={uploads} />
    </Panel>
  );
}
