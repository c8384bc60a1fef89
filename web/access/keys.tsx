import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { KeyInfo, NewKey } from '../../shared/protocol/access-keys.ts';
import { get, send } from '../api.ts';
import { can, useViewer } from '../context.ts';
import { formatTime } from '../format.ts';
import { useLoad } from '../load.ts';
import { closeDialog, DialogButton } from '../parts/dialog.tsx';
import { useProducers } from '../parts/filters.tsx';
import { Copy, Field, Form, textOf } from '../parts/forms.tsx';
import { Absent, Empty, Loaded, notify } from '../parts/notices.tsx';
import { type Column, Panel, Table } from '../parts/panel.tsx';
import { Badge, Name, Time } from '../parts/text.tsx';
import { linkTo } from '../route.ts';

const rights = [
  ['read', 'List, search, download and share'],
  ['send', 'Upload'],
  ['delete', 'Delete, purge and restore'],
  ['admin', 'Keys, the audit and tasks'],
] as const;

/** A key makes none with more rights or files than its own. */
function AddKey(): VNode {
  const { session } = useViewer();
  const [key, setKey] = useState<NewKey>();
  const known = useProducers();
  const add = async (data: FormData): Promise<void> => {
    const typed = textOf(data, 'others')
      .split(',')
      .map((name) => name.trim());
    const chosen = [...data.getAll('producers'), ...typed].filter(Boolean);
    const [name, prefix, expires] = ['name', 'prefix', 'expires'].map((field) => textOf(data, field) || undefined);
    const producers = chosen.length > 0 ? chosen : (session.producers ?? undefined);
    setKey(await send<'addKey'>('POST', 'keys', { name, can: data.getAll('can'), producers, prefix, expires }));
  };
  if (key) {
    return (
      <>
        <p>
          This is the secret of <strong>{key.name}</strong>. Pass it on now: no node can show it again.
        </p>
        <Copy label="Secret" text={key.secret} />
        <p>{key.expiresAt ? `It ends on ${formatTime(key.expiresAt)}.` : 'It works until it is revoked.'}</p>
        <Absent {...key} />
      </>
    );
  }
  return (
    <Form onSubmit={add} buttons={<button type="submit">Make the key</button>}>
      <Field label="Name" help="Who it is for. The audit goes by this.">
        <input name="name" required autocomplete="off" />
      </Field>
      <fieldset>
        <legend>It can</legend>
        {rights.map(
          ([right, meaning]) =>
            can(session, right) && (
              <label key={right} class="check">
                <input type="checkbox" name="can" value={right} defaultChecked={right === 'read'} /> {right}{' '}
                <span class="quiet">{meaning}</span>
              </label>
            ),
        )}
      </fieldset>
      <fieldset>
        <legend>Only these producers; with none, all</legend>
        {known.map((name) => (
          <label key={name} class="check">
            <input type="checkbox" name="producers" value={name} /> <Name text={name} />
          </label>
        ))}
        {!session.producers && (
          <input name="others" aria-label="Other producers" placeholder="Others, between commas" />
        )}
      </fieldset>
      <Field label="Only names that start with" help="End a folder with /.">
        <input name="prefix" defaultValue={session.prefix ?? ''} />
      </Field>
      <Field label="Ends" help="After a time such as 90d, or on a day such as 2030-01-31. Leave it empty for no end.">
        <input name="expires" />
      </Field>
    </Form>
  );
}

function ConfirmRevoke({ name }: { name: string }): VNode {
  const isOwn = useViewer().session.name === name;
  const revoke = async (): Promise<void> => {
    const { descendants, silent } = await send<'revokeKey'>('DELETE', `keys/${encodeURIComponent(name)}`);
    closeDialog();
    const caveat = silent.length > 0 ? ` It works on ${silent.join(', ')} until that reaches another node.` : '';
    notify({ text: `Revoked ${[name, ...descendants].join(', ')}.${caveat}` });
  };
  return (
    <Form
      onSubmit={revoke}
      buttons={
        <button type="submit" class="danger">
          Revoke it
        </button>
      }
    >
      <p>
        <strong>{name}</strong> ends for good, and with it the keys, links and tasks that were made with it.
        {isOwn && ' You are signed in with this key.'}
      </p>
    </Form>
  );
}

const columns: Column<KeyInfo>[] = [
  {
    title: 'Name',
    cell: ({ name }) => (
      <a href={linkTo('audit', { key: name })} title="What it has done">
        {name}
      </a>
    ),
  },
  { title: 'State', cell: ({ state }) => <Badge tone={state === 'active' ? 'good' : 'plain'}>{state}</Badge> },
  { title: 'Can', cell: ({ can }) => can.join(', ') },
  { title: 'Producers', cell: ({ producers }) => <Name text={producers?.join(', ') ?? 'all'} /> },
  { title: 'Names', cell: ({ prefix }) => <Name text={prefix ? `${prefix}…` : 'all'} whole /> },
  {
    title: 'Ends',
    cell: ({ revokedAt, expiresAt }) =>
      revokedAt || expiresAt ? <Time time={(revokedAt ?? expiresAt) as string} /> : 'never',
  },
  { title: 'Made by', cell: ({ createdBy }) => createdBy },
  {
    title: 'Actions',
    class: 'actions',
    cell: ({ name, state }) =>
      state === 'active' && (
        <DialogButton label={`Revoke ${name}`} title="Revoke this key?" content={<ConfirmRevoke name={name} />}>
          Revoke
        </DialogButton>
      ),
  },
];

export function Keys(): VNode {
  const isOpen = useViewer().session.by === 'none';
  const list = useLoad((signal) => get<'listKeys'>('keys', signal), null, 10_000);
  const tools = !isOpen && (
    <DialogButton title="A new key" content={<AddKey />}>
      New key
    </DialogButton>
  );
  return (
    <Panel title="Keys" tools={tools}>
      {isOpen && (
        <p class="notice warn">
          This node has no token, so whoever reaches it may do everything. Set DROPMESH_TOKEN to use keys.
        </p>
      )}
      <Loaded of={list}>
        {({ keys, ...absent }) => (
          <>
            <Absent {...absent} />
            {keys.length > 0 ? (
              <Table
                columns={columns}
                rows={keys.toReversed().sort((a, b) => Number(b.state === 'active') - Number(a.state === 'active'))}
                keyOf={({ name, createdAt }) => name + createdAt}
              />
            ) : (
              <Empty>There are no keys.</Empty>
            )}
          </>
        )}
      </Loaded>
    </Panel>
  );
}
