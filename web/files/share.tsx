import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { send } from '../api.ts';
import { formatTime } from '../format.ts';
import { DialogButton } from '../parts/dialog.tsx';
import { Copy, Field, Form, textOf } from '../parts/forms.tsx';
import { urlOf } from '../request.ts';

interface Props {
  subject: { file: string } | { run: string };
  name: string;
}

const spans = { '1d': 'A day', '7d': 'A week', '30d': '30 days', '365d': 'A year' };

function Share({ subject, name }: Props): VNode {
  const [link, setLink] = useState<{ path: string; expiresAt: string }>();
  const make = async (data: FormData): Promise<void> =>
    setLink(await send<'addLink'>('POST', 'links', { ...subject, expires: textOf(data, 'expires') }));
  return (
    <>
      <p>
        Whoever has the link can download {'run' in subject ? 'the run' : 'this version of'} <code>{name}</code>,
        without signing in.
      </p>
      {link ? (
        <>
          <Copy label="Link" text={urlOf(link.path.slice(1))} />
          <p>It ends on {formatTime(link.expiresAt)}, or with the key or token that made it.</p>
          {/^(localhost|127\..*|\[::1\])$/.test(location.hostname) && (
            <p class="notice warn">Only this machine can reach that address. Any node's will do in its place.</p>
          )}
        </>
      ) : (
        <Form onSubmit={make} buttons={<button type="submit">Make the link</button>}>
          <Field label="It works for">
            <select name="expires">
              {Object.entries(spans).map(([value, text]) => (
                <option key={value} value={value} selected={value === '7d'}>
                  {text}
                </option>
              ))}
            </select>
          </Field>
        </Form>
      )}
    </>
  );
}

export function ShareButton(props: Props): VNode {
  return (
    <DialogButton label={`Share ${props.name}`} title="Share" content={<Share {...props} />}>
      Share
    </DialogButton>
  );
}
