import type { DropmeshClient } from '../../client/index.ts';
import { limits } from '../../shared/base/limits.ts';
import { ago, atLeast } from '../../shared/base/text.ts';
import { membersService } from '../../shared/protocol/members-service.ts';
import { protocolVersion } from '../../shared/protocol/mesh-service.ts';
import type { PeerStatus } from '../../shared/protocol/status.ts';
import { usageError } from '../flags/command.ts';
import { Switch } from '../flags/flags.ts';
import { defineRemoteCommand } from '../remote/command.ts';
import { exitCodes, print, table, warn } from '../remote/output.ts';

function stateOf({ enabled, healthy }: PeerStatus): string {
  if (!enabled) return 'disabled';
  return healthy === null ? 'not called yet' : healthy ? 'up' : 'failing';
}

async function list(client: DropmeshClient, url: string, json: boolean): Promise<void> {
  const { name, peers, retired, majority, countLimit } = await client.status();
  const members = [
    {
      name,
      urls: [url],
      state: retired.includes(name) ? 'retired' : 'up',
      backlog: null,
      lastSeen: new Date().toISOString(),
    },
    ...peers.map((peer) => ({
      name: peer.name,
      urls: peer.urls,
      state: stateOf(peer),
      backlog: peer.backlog,
      lastSeen: peer.lastSeen,
      protocol: peer.protocol,
      abilities: peer.abilities,
    })),
  ].sort((a, b) => a.name.localeCompare(b.name));
  if (json) return void (await print([JSON.stringify({ node: name, members, retired, majority })]));
  const rows = members.map(({ name, state, backlog, lastSeen, urls }) => {
    return [name, state, backlog && atLeast(backlog, countLimit), ago(lastSeen), urls.join(' ')];
  });
  const older = peers.filter(({ protocol }) => protocol && protocol < protocolVersion).map((peer) => peer.name);
  await print([
    ...table([['NAME', 'STATE', 'BACKLOG', 'SEEN', 'URLS'], ...rows], [2]),
    '',
    `As node ${name} sees them. A majority is ${majority}.${retired.length > 0 ? ` Retired: ${retired.join(', ')}.` : ''}`,
    ...(older.length > 0 ? [`An older release runs on ${older.join(', ')}.`] : []),
  ]);
}

async function remove(client: DropmeshClient, name: string, force: boolean, json: boolean): Promise<void> {
  // The check reads every stored byte. A node that stops answering is noticed much sooner.
  const result = await client.service(membersService).retire({ name, force }, { timeoutMs: limits.timerMs });
  const { majorityBefore, majority, untold } = result;
  await print([json ? JSON.stringify({ name, ...result }) : `Node ${name} is retired.`]);
  if (majority < majorityBefore) {
    const watchers = 'a watcher that has seen the larger mesh keeps asking for more until it gets --copies';
    warn(
      `the majority shrinks from ${majorityBefore} to ${majority}, so new files get fewer copies before their receipt; ${watchers}`,
    );
  }
  if (untold.length > 0) warn(`no answer from ${untold.join(', ')}; ticks will pass the news on`);
}

export const command = defineRemoteCommand({
  usage: 'peers [remove NAME]',
  about: 'Lists the members of the mesh, or retires one for good.',
  operands: true,
  flags: { force: { schema: Switch, help: 'Retire a node that is gone, or that holds what the others lack' } },
  examples: [
    ['peers', 'Every member, and how it is doing'],
    ['peers remove c', 'Retire c, once the others hold all that it holds'],
    ['peers remove c --force', 'Retire c, which is gone for good'],
  ],
  exits: { 0: 'Done', 1: 'The node is unknown, or was not retired' },
  async run(client, { url, force, json }, [action, name, ...rest]) {
    if (action === undefined) await list(client, url, json);
    else if (action === 'remove' && name && rest.length === 0) await remove(client, name, force, json);
    else throw usageError('the one action is: peers remove NAME');
    return exitCodes.done;
  },
});
