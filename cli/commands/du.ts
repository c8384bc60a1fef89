import * as v from 'valibot';
import { formatSize } from '../../shared/base/values.ts';
import type { Amounts, Usage } from '../../shared/protocol/usage.ts';
import { defineRemoteCommand, producerFlag } from '../remote/command.ts';
import { exitCodes, print, table, warn } from '../remote/output.ts';

function describeUnfinished({ files, bytes, unsized }: Amounts['unfinished']): string {
  if (files === 0) return '-';
  if (unsized === files) return `${files} (size unknown)`;
  return `${files} (${unsized > 0 ? 'at least ' : ''}${formatSize(bytes)})`;
}

function linesOf({ by, rows, total }: Usage, prefix = ''): string[] {
  const withUnfinished = total.unfinished.files > 0;
  const withTrash = total.trash.files > 0;
  const cellsOf = ({ stored, unfinished, trash }: Amounts, label: string): string[] => [
    formatSize(stored.bytes),
    String(stored.files),
    ...(withUnfinished ? [describeUnfinished(unfinished)] : []),
    ...(withTrash ? [trash.files > 0 ? `${trash.files} (${formatSize(trash.bytes)})` : '-'] : []),
    label,
  ];
  const labelOf = (name: string): string => (by === 'folder' && name === prefix ? `${name}* (in no subfolder)` : name);
  const heading = [
    'SIZE',
    'FILES',
    ...(withUnfinished ? ['UNFINISHED'] : []),
    ...(withTrash ? ['TRASH'] : []),
    by.toUpperCase(),
  ];
  return table([heading, ...rows.map((row) => cellsOf(row, labelOf(row.name))), cellsOf(total, '(total)')], [0, 1]);
}

export const command = defineRemoteCommand({
  usage: 'du [PREFIX]',
  about: "Counts one node's files and bytes, with all versions: by producer, or by folder with a prefix or a producer.",
  positional: 'prefix',
  flags: {
    prefix: { schema: v.optional(v.string()), value: 'TEXT', exact: true, help: 'Only names that start with this' },
    ...producerFlag,
  },
  examples: [
    ['du', 'How much each producer has stored'],
    ['du --producer p1', "That producer's top folders"],
    ['du scans/', 'The folders in scans/'],
  ],
  exits: {
    0: 'Counted, even if there was nothing',
    [exitCodes.unknown]: 'The node cannot count, as in an older release',
  },
  async run(client, { prefix, producer, json }) {
    const usage = await client.usage({ prefix, producer });
    if (usage.behind) warn(usage.behind.message);
    await print(json ? [JSON.stringify(usage)] : linesOf(usage, prefix));
    return exitCodes.done;
  },
});
