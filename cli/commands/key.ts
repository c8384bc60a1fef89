import * as v from 'valibot';
import type { DropmeshClient, KeyInfo } from '../../client/index.ts';
import { type Absent, KeyRight, keyRights } from '../../shared/protocol/access-keys.ts';
import { Producer } from '../../shared/protocol/file.ts';
import { describeScope } from '../../shared/protocol/scope.ts';
import type { Flags, Values } from '../flags/command.ts';
import { usageError } from '../flags/command.ts';
import { listOf } from '../flags/flags.ts';
import { defineRemoteCommand, prefixFlag } from '../remote/command.ts';
import { exitCodes, print, table, warn } from '../remote/output.ts';

const flags = {
  can: {
    schema: v.optional(listOf(KeyRight)),
    value: 'RIGHT,RIGHT',
    list: true,
    help: `With add: ${keyRights.join(', ')}`,
  },
  producer: {
    schema: v.optional(v.pipe(listOf(Producer), v.nonEmpty('must name a producer, or be left out'))),
    value: 'NAME,NAME',
    list: true,
    help: "With add: only these producers' files",
  },
  ...prefixFlag('With add: only names that start with this'),
  expires: { schema: v.optional(v.string()), value: 'TIME', help: 'With add: a duration such as 90d, or a date' },
} satisfies Flags;

function warnOfAbsent({ silent, older }: Absent, untilTold: string): void {
  if (silent.length > 0) warn(`no answer from ${silent.join(', ')}, ${untilTold}`);
  if (older.length > 0) warn(`an older release runs on ${older.join(', ')}, which refuses every key until its upgrade`);
}

function rowOf({ name, state, can, producers, prefix, expiresAt, createdBy }: KeyInfo): (string | null)[] {
  return [
    name,
    state,
    can.join(),
    expiresAt?.replace(/\.\d+/, '') ?? null,
    createdBy,
    producers?.join() ?? '(all)',
    prefix,
  ];
}

async function add(
  client: DropmeshClient,
  name: string,
  values: Values<typeof flags> & { json: boolean },
): Promise<void> {
  const { can = [], producer: producers, prefix, expires, json } = values;
  if (can.length === 0) throw usageError(`key add needs --can, with any of ${keyRights.join(', ')}`);
  const key = await client.addKey({ name, can, producers, prefix, expires });
  await print([json ? JSON.stringify(key) : key.secret]);
  const until = key.expiresAt ? `, until ${key.expiresAt}` : '';
  warn(
    `key ${name} can ${key.can.join(', ')}: ${describeScope({ producers, prefix })}${until}. Its secret is never shown again`,
  );
  warnOfAbsent(key, 'where the key works once ticks have passed it on');
}

async function revoke(client: DropmeshClient, name: string, json: boolean): Promise<void> {
  const key = await client.revokeKey(name);
  const others = key.descendants.length > 0 ? `, and so are those made with it: ${key.descendants.join(', ')}` : '';
  await print([json ? JSON.stringify(key) : `Key ${name} is revoked${others}.`]);
  warnOfAbsent({ ...key, older: [] }, 'where the key works until that node reaches another');
}

async function list(client: DropmeshClient, json: boolean): Promise<void> {
  const { keys, ...absent } = await client.keys();
  const heading = ['NAME', 'STATE', 'CAN', 'EXPIRES', 'MADE BY', 'PRODUCERS', 'PREFIX'];
  await print(
    json ? [JSON.stringify(keys)] : keys.length > 0 ? table([heading, ...keys.map(rowOf)]) : ['There are no keys.'],
  );
  warnOfAbsent(absent, 'so this covers what the other nodes know');
}

async function showOwn(client: DropmeshClient, json: boolean): Promise<void> {
  const session = await client.session();
  const { name, can, producers, prefix, expiresAt } = session;
  const scope = describeScope({ producers: producers ?? undefined, prefix: prefix ?? undefined });
  const text = `${name} can ${can.join(', ')}: ${scope}${expiresAt ? `, until ${expiresAt}` : ''}`;
  await print(json ? [JSON.stringify(session)] : table([[text]]));
}

export const command = defineRemoteCommand({
  usage:
    'key add NAME --can RIGHT,RIGHT\n       dropmesh key ls\n       dropmesh key revoke NAME\n       dropmesh key whoami',
  about: "Makes, lists and revokes keys. A key's secret is given as a token is, on any node.",
  operands: true,
  flags,
  examples: [
    ['key add lab --can read --producer seq1,seq2', "Let a group read its instruments' files"],
    ['key add guest --can read --prefix runs/17/ --expires 30d', 'One folder, for a month'],
    ['key revoke lab', 'End a key on every node'],
    ['key whoami', 'What the token or key in DROPMESH_TOKEN may do'],
  ],
  exits: { 0: 'Done', 1: 'The name is taken', 3: 'No such key' },
  async run(client, values, [action = 'ls', name, ...rest]) {
    if (action === 'ls' && name === undefined) await list(client, values.json);
    else if (action === 'add' && name && rest.length === 0) await add(client, name, values);
    else if (action === 'revoke' && name && rest.length === 0) await revoke(client, name, values.json);
    else if (action === 'whoami' && name === undefined) await showOwn(client, values.json);
    else throw usageError('the actions are: key add NAME, key ls, key revoke NAME, key whoami');
    return exitCodes.done;
  },
});
