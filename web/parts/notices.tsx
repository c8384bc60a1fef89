import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { legible, sentence } from '../format.ts';
import { type Load, useAction, useListener } from '../load.ts';

/** The one way in which an error is shown. */
export function Failure({ error }: { error: string | undefined }): VNode | null {
  return error ? (
    <p class="notice bad" role="alert">
      {legible(sentence(error))}
    </p>
  ) : null;
}

export function Empty({ children }: { children: ComponentChildren }): VNode {
  return <p class="empty">{children}</p>;
}

/** What has been loaded. While it cannot be renewed, it is marked as old. */
export function Loaded<T>({
  of: { value, error },
  children,
}: {
  of: Load<T>;
  children(value: T): ComponentChildren;
}): VNode {
  return (
    <>
      <Failure error={error && value !== undefined ? `${error}; what is below may be out of date` : error} />
      {value === undefined ? (
        !error && <Empty>Loading…</Empty>
      ) : (
        <div class="stack" data-stale={error !== undefined}>
          {children(value)}
        </div>
      )}
    </>
  );
}

/** The nodes that a list does not speak for. */
export function Absent({ silent = [], older = [] }: { silent?: string[]; older?: string[] }): VNode | null {
  const texts = [
    silent.length > 0 && `There is no answer from ${silent.join(', ')}, so this is what the other nodes know.`,
    older.length > 0 && `An older release runs on ${older.join(', ')}, which does not have this.`,
  ].filter(Boolean);
  return texts.length > 0 ? <p class="notice warn">{texts.join(' ')}</p> : null;
}

/** One node's own list, or sums, may lack files of the mesh. */
export function Behind({ behind }: { behind?: { message: string } | null }): VNode | null {
  return behind ? <p class="notice warn">{sentence(behind.message)} Some files may be missing here.</p> : null;
}

interface Notice {
  text?: string;
  error?: string;
  undo?(): Promise<unknown>;
}

/** Tells the outcome of a button, at the foot of the window. It stays until the next, or until a link is followed. */
export function notify(notice: Notice): void {
  dispatchEvent(new CustomEvent('notice', { detail: notice }));
}

interface ButtonProps {
  onAct(): Promise<unknown>;
  /** For a screen reader, where several buttons have one text. */
  label?: string;
  children: ComponentChildren;
}

/** It is not disabled while it works, or it would lose the focus. */
export function ActionButton({ onAct, label, children }: ButtonProps): VNode {
  const { busy, run } = useAction();
  const act = async (): Promise<void> => {
    const error = await run(onAct);
    if (error) notify({ error });
  };
  return (
    <button type="button" aria-label={label} aria-disabled={busy} onClick={act}>
      {children}
    </button>
  );
}

export function Notices(): VNode {
  const [{ text, error, undo }, setNotice] = useState<Notice>({});
  useListener<CustomEvent<Notice>>('notice', ({ detail }) => setNotice(detail));
  useListener('hashchange', () => setNotice({}));
  return (
    <div class={text || error ? 'bar outcome' : undefined}>
      <div role="status">{text && legible(text)}</div>
      <Failure error={error} />
      {undo && <ActionButton onAct={undo}>Undo</ActionButton>}
      {(text || error) && (
        <button type="button" onClick={() => setNotice({})}>
          Dismiss
        </button>
      )}
    </div>
  );
}
