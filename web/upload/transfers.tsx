import type { VNode } from 'preact';
import { limits } from '../../shared/base/limits.ts';
import { counted, formatCount, formatSize, legible } from '../format.ts';
import type { Transfer, UploadQueue } from './queue.ts';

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
