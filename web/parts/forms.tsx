import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useAction } from '../load.ts';
import { Failure } from './notices.tsx';

interface FormProps {
  /** `data` has the name and the value of the button that was pressed, too. */
  onSubmit(data: FormData): Promise<unknown>;
  buttons: ComponentChildren;
  children?: ComponentChildren;
}

/** Its fields own their values, so no refresh can undo what is being typed. */
export function Form({ onSubmit, buttons, children }: FormProps): VNode {
  const { busy, error, run } = useAction();
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const data = new FormData(event.currentTarget as HTMLFormElement, event.submitter);
    run(async () => onSubmit(data));
  };
  return (
    <form class="stack" aria-busy={busy} onSubmit={submit}>
      {children}
      <Failure error={error} />
      <div class="buttons">{buttons}</div>
    </form>
  );
}

export function textOf(data: FormData, name: string): string {
  return String(data.get(name) ?? '').trim();
}

export function Field({ label, help, children }: { label: string; help?: string; children: ComponentChildren }): VNode {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is among the children
    <label class="field">
      <span>{label}</span>
      {children}
      {help && <small class="quiet">{help}</small>}
    </label>
  );
}

/** A text that is to be passed on. */
export function Copy({ label, text }: { label: string; text: string }): VNode {
  const field = useRef<HTMLInputElement>(null);
  const [copied, setCopied] = useState(false);
  useLayoutEffect(() => field.current?.focus(), []);
  const copy = (): void => {
    field.current?.select();
    // The newer clipboard is closed to a page that has come over plain HTTP.
    setCopied(document.execCommand('copy'));
  };
  return (
    <div class="copy">
      <input
        ref={field}
        readOnly
        aria-label={label}
        value={text}
        onFocus={({ currentTarget }) => currentTarget.select()}
      />
      <button type="button" onClick={copy}>
        {copied ? 'Copied' : 'Copy'}
      </button>
    </div>
  );
}
