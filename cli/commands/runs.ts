import * as v from 'valibot';
import { limits } from '../../shared/base/limits.ts';
import { pagesOf } from '../../shared/base/paging.ts';
import { digits, formatSize, queryDate } from '../../shared/base/values.ts';
import { type RunInfo, RunState } from '../../shared/protocol/runs.ts';
import { defineRemoteCommand, producerFlag } from '../remote/command.ts';
import { exitCodes, print, table, warn } from '../remote/output.ts';

const heading = ['ID', 'STATE', 'FILES', 'SIZE', 'CLOSED', 'PRODUCER', 'NAME'];

function notesOn({ reason, state, deliveredTo }: RunInfo): string[] {
  return [
    ...(state === 'incomplete' ? [`  ${reason}`] : []),
    ...deliveredTo.map(({ target, path, node, at }) => `  delivered to ${target} as ${path} by node ${node} at ${at}`),
  ];
}

function linesOf(runs: RunInfo[], withHeading: boolean): string[] {
  const rows = runs.map(({ id, state, files, size, completedAt, producer, name }) => {
    return [id, state, files, formatSize(size), completedAt?.replace(/\.\d+/, '') ?? null, producer, name];
  });
  const [top = '', ...lines] = table([heading, ...rows], [2, 3]);
  return [...(withHeading ? [top] : []), ...runs.flatMap((run, i) => [lines[i] as string, ...notesOn(run)])];
}

export const command = defineRemoteCommand({
  usage: 'runs [PREFIX]',
  about: 'Lists the folders that a marker has closed, newest first, and says whether each is whole and where it went.',
  positional: 'prefix',
  flags: {
    prefix: { schema: v.optional(v.string()), value: 'TEXT', exact: true, help: 'Only names that start with this' },
    ...producerFlag,
    since: { schema: v.optional(queryDate), value: 'DATE', help: 'Only runs closed since then' },
    state: {
      schema: v.optional(RunState),
      value: 'STATE',
      flagOnly: true,
      help: `${RunState.options.join(', ')}; by default all but the last`,
    },
    limit: { schema: v.optional(digits(1, Number.MAX_SAFE_INTEGER)), value: 'N', help: 'At most this many' },
  },
  examples: [
    ['runs --producer seq1 --since 2026-01-31', "One instrument's runs"],
    ['runs --state incomplete', 'What lacks a file, or its copies'],
  ],
  exits: { 0: 'Listed, even if there was nothing' },
  async run(client, { prefix, producer, since, state, limit = Infinity, json }) {
    const runs: RunInfo[] = [];
    const query = { prefix, producer, state, since: since === undefined ? since : new Date(since) };
    const last = { next: null as string | null, silent: [] as string[] };
    for await (const page of pagesOf((cursor) =>
      client.runs({ ...query, cursor, limit: Math.min(limit - runs.length, limits.page) }),
    )) {
      runs.push(...page.runs);
      Object.assign(last, { next: page.next, silent: page.silent });
      if (runs.length >= limit) break;
    }
    if (last.silent.length > 0)
      warn(`no answer from ${last.silent.join(', ')}, so this covers what the other nodes know`);
    if (json) await print([JSON.stringify({ runs, ...last })]);
    else if (runs.length > 0) await print(linesOf(runs, process.stdout.isTTY));
    else if (process.stdout.isTTY) warn('no runs');
    return exitCodes.done;
  },
});
