import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../../shared/base/errors.ts';
import { deleteFile, type FileInfo } from '../api.ts';
import { formatTime, legible } from '../format.ts';

interface Props {
  file: FileInfo;
  readOnly: boolean;
  onDeleted(notice: string): void;
  onClose(): void;
}

export function ConfirmDelete({ file, readOnly, onDeleted, onClose }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState(
    readOnly ? 'This token may only read. Deleting needs the full token, or a key that can delete.' : '',
  );
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const name = legible(file.filename);

  const remove = async (): Promise<void> => {
    setBusy(true);
    try {
      const caveat = (await deleteFile(file)) ? '' : ' Most nodes have not heard yet; they will when they next sync.';
      dialog.current?.close();
      onDeleted(`Deleted ${name}.${caveat}`);
    } catch (failure) {
      setError(`The deletion failed: ${messageOf(failure)}.`);
      setBusy(false);
    }
  };

  // Cancel comes first and so has the focus: a stray Enter deletes nothing.
  return (
    <dialog ref={dialog} aria-labelledby="confirm-title" onClose={onClose}>
      <h2 id="confirm-title">Delete this file from every node?</h2>
      <p>
        <code>{name}</code>
        <br />
        from {legible(file.producer)}, version of {formatTime(file.timestamp)}
      </p>
      <p>
        The mesh may hold the only copies. <code>dropmesh restore</code> can undo this only while the file is in a
        node's trash.
      </p>
      {error && (
        <p class="notice bad" role="alert">
          {error}
        </p>
      )}
      <div class="bar">
        <button type="button" disabled={busy} onClick={() => dialog.current?.close()}>
          Cancel
        </button>
        <button type="button" class="danger" disabled={busy || readOnly} onClick={remove}>
          Delete it
        </button>
      </div>
    </dialog>
  );
}
