import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { DropmeshError, hasCode } from '../shared/base/errors.ts';
import { get, type Session } from './api.ts';
import { Console } from './console.tsx';
import { reload, useListener, useLoad } from './load.ts';
import { Field, Form, textOf } from './parts/forms.tsx';
import { Failure, Loaded } from './parts/notices.tsx';
import { request, signedOut } from './request.ts';
import { UploadQueue } from './upload/queue.ts';

async function signIn(data: FormData): Promise<void> {
  // As it may stand in a file of settings.
  const token = textOf(data, 'token').replace(/^(?:export +)?DROPMESH_TOKEN=(["']?)(.*)\1$/, '$2');
  if (!/^[!-~]+$/.test(token))
    throw new DropmeshError('bad_request', 'a token or a secret has no spaces and no accents');
  await request('POST', 'session', { token });
  await get('session').catch((cause) => {
    throw hasCode(cause, 'unauthorized') ? new DropmeshError('unauthorized', 'this browser refuses the cookie') : cause;
  });
}

function SignIn({ cause }: { cause: string | undefined }): VNode {
  useEffect(() => {
    document.title = 'Sign in · dropmesh';
    document.querySelector('input')?.focus();
  }, []);
  return (
    <>
      <Failure error={cause && `you were signed out: ${cause}`} />
      <Form onSubmit={signIn} buttons={<button type="submit">Sign in</button>}>
        <Field label="Key or token" help="The secret that you were given. You stay signed in for 12 hours.">
          <input type="password" name="token" required autocomplete="current-password" />
        </Field>
      </Form>
    </>
  );
}

/** Null if the browser has to sign in. */
function getSession(signal: AbortSignal): Promise<Session | null> {
  return get<'getSession'>('session', signal).catch((error) =>
    hasCode(error, 'unauthorized') ? null : Promise.reject(error),
  );
}

export function App(): VNode {
  // Another tab may sign in or out.
  const session = useLoad(getSession, null, 10_000);
  const [cause, setCause] = useState<string>();
  // Here, so that uploads which fail with the session can be retried after a new sign-in.
  const [uploads] = useState(() => new UploadQueue());
  useListener<CustomEvent<string>>(signedOut, ({ detail }) => {
    if (!session.value || cause) return;
    setCause(detail === 'a token is required' ? 'the session has ended' : detail);
    reload();
  });
  useEffect(() => setCause((before) => (session.value ? undefined : before)), [session.value]);
  const signOut = async (): Promise<void> => {
    await request('DELETE', 'session');
    // Nothing of this session stays in memory.
    location.reload();
  };
  if (session.value)
    return <Console key={session.value.name} session={session.value} uploads={uploads} onSignOut={signOut} />;
  return (
    <main class="panel stack entrance">
      <h1>dropmesh</h1>
      <Loaded of={session}>{() => <SignIn cause={cause} />}</Loaded>
    </main>
  );
}
