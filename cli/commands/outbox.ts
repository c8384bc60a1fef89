import * as v from 'valibot';
import type { DropmeshClient } from '../../client/index.ts';
import { counted } from '../../shared/base/text.ts';
import { callsService } from '../../shared/protocol/calls-service.ts';
import { usageError } from '../flags/command.ts';
import { Switch, Text } from '../flags/flags.ts';
import { defineRemoteCommand } from '../remote/command.ts';
import { countOnEveryNode } from '../remote/members.ts';
import { exitCodes, print, table, warn } from '../remote/output.ts';

async function show(client: DropmeshClient, only: string | undefined, json: boolean): Promise<number> {
  const status = await client.status();
  const nodes = [status, ...status.peers];
  const chosen = <T extends { target: string }>(node: string, lines: T[] = []): (T & { node: string })[] =>
    lines.filter(({ target }) => target === (only ?? target)).map((line) => ({ ...line, node }));
  const targets = nodes.flatMap(({ name, outbox }) => chosen(name, outbox));
  const parked = nodes.flatMap(({ name, parked }) => chosen(name, parked));
  const known = nodes.flatMap(({ name, outbox }) => (outbox ? name : [])).join(', ');
  const unknown = nodes.flatMap(({ name, outbox }) => (outbox ? [] : name)).join(', ');
  if (unknown) warn(`the outbox of ${unknown} is unknown; see dropmesh status`);
  const lines = targets.map((line) => [line.node, line.target, line.waiting, line.parked, line.lastError]);
  const rows = parked.map((one) => [
    one.id,
    one.node,
    one.target,
    one.topic,
    one.filename ?? null,
    one.createdAt,
    one.lastError,
  ]);
  if (json) await print([JSON.stringify({ targets, parked })]);
  else if (targets.length === 0) await print([`The outbox of ${known} has nothing${only ? ` for ${only}` : ''}.`]);
  else await print(table([['NODE', 'TARGET', 'WAITING', 'PARKED', 'LAST ERROR'], ...lines], [2, 3]));
  if (!json && rows.length > 0)
    await print(['', ...table([['PARKED', 'NODE', 'TARGET', 'TOPIC', 'FILE', 'SAVED', 'ERROR'], ...rows])]);
  return exitCodes.done;
}

export const command = defineRemoteCommand({
  usage: 'outbox [retry|discard [ID...]]',
  about: "Shows what waits in the nodes' outboxes, has failed messages tried again, or discards parked ones.",
  operands: true,
  flags: {
    target: { schema: v.optional(Text), value: 'TARGET', help: 'Only the messages for this target, such as node:b' },
    all: { schema: Switch, help: 'Discard every parked message' },
  },
  examples: [
    ['outbox', 'What waits, what is parked, and why'],
    ['outbox retry --target node:b', 'Try again, once the cause is mended'],
    ['outbox discard ID', 'Give up one parked message'],
  ],
  exits: { 0: 'Done', 1: 'An id is not that of a message that has failed, or a node was not reached' },
  async run(client, { target, all, json }, [action, ...names]) {
    if (action === undefined) return show(client, target, json);
    if (action !== 'retry' && action !== 'discard') throw usageError('the action must be retry or discard');
    const ids = names.length > 0 ? [...new Set(names)] : undefined;
    if (action === 'discard' && !ids && !all) throw usageError('name the messages to discard, or pass --all');
    const calls = client.service(callsService);
    const { count, whole } = await countOnEveryNode(await client.status(), (node) =>
      calls[action]({ target, ids }, { node }),
    );
    const fate = action === 'retry' ? 'will be tried again' : 'discarded';
    await print([json ? JSON.stringify({ count }) : `${counted(count, 'message')} ${fate}`]);
    if (!ids) return whole ? exitCodes.done : exitCodes.failed;
    if (count >= ids.length) return exitCodes.done;
    warn(`${counted(ids.length - count, 'id')} matched no ${action === 'retry' ? 'failed' : 'parked'} message`);
    return 1;
  },
});
