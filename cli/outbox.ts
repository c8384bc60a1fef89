import * as v from 'valibot';
import type { DropmeshClient } from '../client/index.ts';
import { callsService } from '../shared/protocol/calls-service.ts';
import { usageError } from './command.ts';
import { Switch, Text } from './flags.ts';
import { defineRemoteCommand } from './remote/command.ts';
import { exitCodes } from './remote/exit-codes.ts';
import { counted, print, table, warn } from './remote/output.ts';

async function show(client: DropmeshClient, only: string | undefined, json: boolean): Promise<void> {
  const status = await client.status();
  const chosen = ({ target }: { target: string }): boolean => target === (only ?? target);
  const [targets, parked] = [status.outbox.filter(chosen), status.parked.filter(chosen)];
  if (json) return void (await print([JSON.stringify({ targets, parked })]));
  if (targets.length === 0)
    return void (await print([`The outbox of node ${status.name} has nothing${only ? ` for ${only}` : ''}.`]));
  const lines = targets.map((line) => [line.target, String(line.waiting), String(line.parked), line.lastError ?? '-']);
  await print(table([['TARGET', 'WAITING', 'PARKED', 'LAST ERROR'], ...lines], [1, 2]));
  if (parked.length === 0) return;
  const rows = parked.map(({ id, target, topic, createdAt, lastError }) => [id, target, topic, createdAt, lastError]);
  await print(['', ...table([['PARKED', 'TARGET', 'TOPIC', 'SAVED', 'ERROR'], ...rows])]);
}

export const command = defineRemoteCommand({
  usage: 'outbox [retry|discard [ID...]]',
  about: "Shows what waits in a node's outbox, has failed messages tried again, or discards parked ones.",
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
  exits: { 0: 'Done', 1: 'An id is not that of a message that has failed' },
  async run(client, { target, all, json }, [action, ...names]) {
    if (action === undefined) return show(client, target, json).then(() => exitCodes.done);
    if (action !== 'retry' && action !== 'discard') throw usageError('the action must be retry or discard');
    const ids = names.length > 0 ? [...new Set(names)] : undefined;
    if (action === 'discard' && !ids && !all) throw usageError('name the messages to discard, or pass --all');
    const count = await client.service(callsService)[action]({ target, ids });
    const fate = action === 'retry' ? 'will be tried again' : 'discarded';
    await print([json ? JSON.stringify({ count }) : `${counted(count, 'message')} ${fate}`]);
    if (!ids || count === ids.length) return exitCodes.done;
    warn(`${counted(ids.length - count, 'id')} matched no ${action === 'retry' ? 'failed' : 'parked'} message`);
    return 1;
  },
});
