import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useListener } from '../load.ts';

// There is one dialog, and it is apart from the lists: a row that goes in a refresh does not take its dialog along.

interface Shown {
  title: string;
  content: ComponentChildren;
}

export function closeDialog(): void {
  document.querySelector('dialog')?.close();
}

interface OpenerProps extends Shown {
  /** For a screen reader, where several buttons have one text. */
  label?: string;
  children: ComponentChildren;
}

export function DialogButton({ title, content, label, children }: OpenerProps): VNode {
  const open = (): boolean => dispatchEvent(new CustomEvent('dialog', { detail: { title, content } }));
  return (
    <button type="button" aria-label={label} aria-haspopup="dialog" onClick={open}>
      {children}
    </button>
  );
}

/** The button in its head comes first and so has the focus: a stray Enter confirms nothing. */
function Dialog({ title, content, onClose }: Shown & { onClose(): void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class="stack" aria-labelledby="dialog-title" tabIndex={-1} onClose={onClose}>
      <div class="bar">
        <h2 id="dialog-title">{title}</h2>
        <button type="button" onClick={closeDialog}>
          Close
        </button>
      </div>
      {content}
    </dialog>
  );
}

export function Dialogs(): VNode | null {
  const [shown, setShown] = useState<Shown>();
  useListener<CustomEvent<Shown>>('dialog', ({ detail }) => setShown(detail));
  useListener('hashchange', closeDialog);
  return shown ? <Dialog {...shown} onClose={() => setShown(undefined)} /> : null;
}
