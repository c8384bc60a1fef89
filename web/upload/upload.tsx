import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { limits } from '../../shared/base/limits.ts';
import { counted, formatCount, formatSize, legible } from '../format.ts';
import { useListener } from '../hooks.ts';
import { type DroppedFile, sourceOf, useDropped } from './dropped.ts';
import { type Transfer, UploadQueue } from './queue.ts';

function Sending({ source, size, sentBytes }: Transfer): VNode {
  const name = legible(source.filename);
  return (
    <li>
      <code>{name}</code> <progress max={size || 1} value={sentBytes} aria-label={`Upload of ${name}`} />{' '}
      {sentBytes < size ? `${formatSize(sentBytes)} of ${formatSize(size)}` : 'making copies…'}
    </li>
  );
}

export function Transfers({ queue }: { queue: UploadQueue }): VNode | null {
  const { active, failed, stored, waiting } = queue;
  const busy = active.size > 0;
  if (!busy && failed.size + stored === 0) return null;
  const summary = [
    `${counted(stored, 'file')} stored`,
    busy && `${formatCount(active.size + waiting)} to go`,
    failed.size > 0 && `${formatCount(failed.size)} failed`,
  ];
  const tone = failed.size > 0 ? 'bad' : busy ? 'plain' : 'good';
  return (
    <div class={`notice transfers ${tone}`}>
      <div class="bar">
        <strong role="status">{summary.filter(Boolean).join(', ')}</strong>
        {failed.size > 0 && (
          <button type="button" onClick={() => queue.retry()}>
            Retry
          </button>
        )}
        <button type="button" onClick={() => (busy ? queue.cancel() : queue.dismiss())}>
          {busy ? 'Cancel' : 'Dismiss'}
        </button>
      </div>
      <ul>
        {[...active].map((transfer) => (
          <Sending key={transfer.timestamp} {...transfer} />
        ))}
        {[...failed].slice(0, limits.listedProblems).map(({ source, timestamp, error }) => (
          <li key={timestamp}>
            <code>{legible(source.filename)}</code> {error}
          </li>
        ))}
      </ul>
    </div>
  );
}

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
