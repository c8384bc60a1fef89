import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { legible } from '../format.ts';
import { useListener } from '../hooks.ts';
import { type DroppedFile, sourceOf, useDropped } from './dropped.ts';
import { UploadQueue } from './queue.ts';
import { Transfers } from './transfers.tsx';

const defaultProducer = 'console';
const refusal = 'This token may only read. Uploading needs the full token.';

function useQueue(onIdle: () => void): UploadQueue {
  const [, setVersion] = useState(0);
  const [queue] = useState(() => new UploadQueue(() => setVersion((version) => version + 1), onIdle));
  useListener('beforeunload', (event) => queue.active.size > 0 && event.preventDefault());
  return queue;
}

export function Upload({ readOnly, onStored }: { readOnly: boolean; onStored(): void }): VNode {
  const queue = useQueue(onStored);
  const [typed, setTyped] = useState(defaultProducer);
  const producer = typed.trim() || defaultProducer;
  const zone = useRef<HTMLDivElement>(null);
  const send = (sources: DroppedFile[]): void => {
    zone.current?.scrollIntoView({ block: 'center' });
    if (!readOnly) queue.add(sources, producer);
  };
  const dragging = useDropped(send);
  const pick = (input: HTMLInputElement): void => {
    send([...(input.files ?? [])].map(sourceOf));
    // Or the same file could not be chosen twice.
    input.value = '';
  };
  return (
    <>
      <div ref={zone} class="bar upload">
        {readOnly ? (
          <span class="quiet">{refusal}</span>
        ) : (
          <>
            <span class="quiet">Drop files or folders anywhere on this page</span>
            <label>
              Upload as <input type="text" value={typed} onInput={(event) => setTyped(event.currentTarget.value)} />
            </label>
            <label class="button">
              Choose files
              <input type="file" multiple onChange={(event) => pick(event.currentTarget)} />
            </label>
          </>
        )}
      </div>
      <Transfers queue={queue} />
      {dragging && <div class="curtain">{readOnly ? refusal : `Drop to upload as ${legible(producer)}`}</div>}
    </>
  );
}
