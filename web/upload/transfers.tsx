import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { limits } from '../../shared/base/limits.ts';
import { counted, formatCount, formatSize, legible } from '../format.ts';
import { useListener } from '../load.ts';
import type { Transfer, UploadQueue } from './queue.ts';

function Sending({ filename, size, sentBytes }: Transfer): VNode {
  const name = legible(filename);
  return (
    <li>
      <code>{name}</code> <progress max={size || 1} value={sentBytes} aria-label={`Upload of ${name}`} />{' '}
      {sentBytes < size ? `${formatSize(sentBytes)} of ${formatSize(size)}` : 'making copies…'}
    </li>
  );
}

/** It is on every page, since uploads go on. */
export function Transfers({ uploads }: { uploads: UploadQueue }): VNode | null {
  const [, setChanges] = useState(0);
  useLayoutEffect(() => {
    const redraw = (): void => setChanges((count) => count + 1);
    uploads.addEventListener('change', redraw);
    return () => uploads.removeEventListener('change', redraw);
  }, [uploads]);
  const { active, failed, stored, cancelled, waiting } = uploads;
  const busy = active.size + waiting > 0;
  useListener('beforeunload', (event) => busy && event.preventDefault());
  if (!busy && failed.size + stored + cancelled === 0) return null;
  const summary = [
    `${counted(stored, 'file')} stored`,
    busy && `${formatCount(active.size + waiting)} to go`,
    cancelled > 0 && `${formatCount(cancelled)} cancelled`,
    failed.size > 0 && `${formatCount(failed.size)} failed`,
  ];
  const tone = failed.size > 0 ? 'bad' : busy || cancelled > 0 ? 'plain' : 'good';
  return (
    <section class={`notice ${tone}`} aria-label="Uploads" tabIndex={-1}>
      <div class="bar">
        <strong role="status">{summary.filter(Boolean).join(', ')}</strong>
        {failed.size > 0 && (
          <button type="button" onClick={() => uploads.retry()}>
            Retry
          </button>
        )}
        <button type="button" onClick={() => (busy ? uploads.cancel() : uploads.dismiss())}>
          {busy ? 'Cancel' : 'Dismiss'}
        </button>
      </div>
      <ul class="reasons">
        {[...active].map((transfer) => (
          <Sending key={transfer.timestamp} {...transfer} />
        ))}
        {[...failed].slice(0, limits.listedProblems).map(({ filename, timestamp, error = '' }) => (
          <li key={timestamp}>
            <code>{legible(filename)}</code> {legible(error)}
          </li>
        ))}
      </ul>
    </section>
  );
}
