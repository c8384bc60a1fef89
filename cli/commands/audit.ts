import * as v from 'valibot';
import type { AuditRow } from '../../client/index.ts';
import { limits } from '../../shared/base/limits.ts';
import { pagesOf } from '../../shared/base/paging.ts';
import { queryDate } from '../../shared/base/values.ts';
import { AuditAction, auditActions } from '../../shared/protocol/audit.ts';
import { Text } from '../flags/flags.ts';
import { defineRemoteCommand, prefixFlag, producerFlag } from '../remote/command.ts';
import { exitCodes, print, table, warn } from '../remote/output.ts';

const heading = ['TIME', 'NODE', 'KEY', 'ADDRESS', 'ACTION', 'WHAT'];

function cellsOf({
  at,
  node,
  key,
  address,
  action,
  id,
  producer,
  filename,
  detail,
  count,
}: AuditRow): (string | null)[] {
  const what = [count > 1 && `${count} times`, id && `${id} ${producer} ${filename}`, detail].filter(Boolean);
  return [at.replace(/\.\d+/, ''), node, key, address, action, what.join(': ')];
}

export const command = defineRemoteCommand({
  usage: 'audit',
  about: 'Shows who fetched, deleted or restored which file, who was refused, and more, from all nodes, oldest first.',
  flags: {
    ...producerFlag,
    ...prefixFlag('Only about names that start with this'),
    key: { schema: v.optional(Text), value: 'NAME', help: 'Only what this key did; "(full)" is the full token' },
    action: { schema: v.optional(AuditAction), value: 'ACTION', help: auditActions.join(', ') },
    since: { schema: v.optional(queryDate), value: 'DATE', help: 'Only since then, such as 2026-01-31' },
  },
  examples: [
    ['audit --action delete --prefix runs/', 'Who deleted these?'],
    ['audit --key lab --since 2026-01-31 --json', 'All that one key did, one JSON row a line'],
  ],
  exits: { 0: 'Listed, even if there was nothing, or some node did not answer' },
  async run(client, { producer, prefix, key, action, since, json }) {
    const query = {
      producer,
      prefix,
      key,
      action,
      since: since === undefined ? since : new Date(since),
      limit: limits.auditPage,
    };
    const [silent, older] = [new Set<string>(), new Set<string>()];
    let top = process.stdout.isTTY ? [heading] : [];
    for await (const page of pagesOf((cursor) => client.audit({ ...query, cursor }))) {
      for (const name of page.silent) silent.add(name);
      for (const name of page.older) older.add(name);
      if (page.rows.length === 0) continue;
      const lines = json ? page.rows.map((row) => JSON.stringify(row)) : table([...top, ...page.rows.map(cellsOf)]);
      top = [];
      if (!(await print(lines))) break;
    }
    if (silent.size > 0) warn(`no answer from ${[...silent].join(', ')}, so this lacks what was done there`);
    if (older.size > 0) warn(`an older release runs on ${[...older].join(', ')}, which keeps no audit`);
    return exitCodes.done;
  },
});
