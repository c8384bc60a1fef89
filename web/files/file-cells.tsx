import type { VNode } from 'preact';
import { contentUrl, type FileInfo, get } from '../api.ts';
import { canDelete, useViewer } from '../context.ts';
import { formatCount, formatSize, legible } from '../format.ts';
import { DialogButton } from '../parts/dialog.tsx';
import { Badge, Name } from '../parts/text.tsx';
import { linkTo } from '../route.ts';
import { ConfirmDelete } from './delete.tsx';
import { ShareButton } from './share.tsx';

/** `present` counts the fragments of one that is not whole here. */
export type Listed = FileInfo & { present?: number };

export async function withProgress<T extends FileInfo>(files: T[], signal: AbortSignal): Promise<(T & Listed)[]> {
  const ids = files.flatMap(({ id, state }) => (state === 'receiving' ? id : [])).join(',');
  const progress = ids ? await get<'getProgress'>('progress', signal, { ids }) : {};
  return files.map((file) => ({ ...file, present: progress[file.id] }));
}

export function sizeOf({ size }: FileInfo): string {
  return size === null ? '–' : formatSize(size);
}

export function FileLink({ producer, filename }: Pick<FileInfo, 'producer' | 'filename'>): VNode {
  return (
    <a href={linkTo('files', { producer, filename })}>
      <Name text={filename} whole />
    </a>
  );
}

export function Holders({ file: { heldBy, state, storedAt } }: { file: FileInfo }): VNode {
  const { status } = useViewer();
  const tone = !status ? 'plain' : heldBy.length >= status.majority ? 'good' : 'warn';
  return (
    <>
      <Badge tone={heldBy.length > 0 ? tone : 'plain'}>{heldBy.join(' ') || 'none'}</Badge>{' '}
      {state === 'receiving' && storedAt && <Badge tone="bad">Damaged</Badge>}
    </>
  );
}

export function Progress({ file: { total, present = 0 } }: { file: Listed }): VNode {
  return (
    <span class="progress">
      <progress max={total} value={present} aria-label="Fragments received" /> {formatCount(present)} of{' '}
      {formatCount(total)}
    </span>
  );
}

export function FileActions({ file }: { file: FileInfo }): VNode {
  const { session } = useViewer();
  const name = legible(file.filename);
  return (
    <>
      {file.storedAt && (
        <>
          <a class="button" href={contentUrl(file)} download aria-label={`Download ${name}`}>
            Download
          </a>
          <ShareButton subject={{ file: file.id }} name={name} />
        </>
      )}
      {canDelete(session) && (
        <DialogButton label={`Delete ${name}`} title="Delete from every node?" content={<ConfirmDelete file={file} />}>
          Delete
        </DialogButton>
      )}
    </>
  );
}
