import * as v from 'valibot';
import which from 'which';
import { DropmeshError, hasCode, messageOf } from '../../shared/base/errors.ts';
import { describeScope } from '../../shared/protocol/scope.ts';
import { defineCommand, usageError } from '../flags/command.ts';
import { nodesFlag, PastDate, Switch, Text } from '../flags/flags.ts';
import { fileFeed, runFeed } from '../follow/feed.ts';
import { Follower } from '../follow/follower.ts';
import { FollowState } from '../follow/state.ts';
import { nodeFlags, prefixFlag, producerFlag } from '../remote/command.ts';
import { exitCodeOf, exitCodes, warn } from '../remote/output.ts';
import { stopSignal } from '../signals.ts';

const From = v.pipe(
  v.string(),
  v.trim(),
  v.transform((text): unknown => {
    if (/^now$/i.test(text)) return Math.floor(performance.timeOrigin);
    return /^(beginning|start)$/i.test(text) ? 0 : text;
  }),
  PastDate,
);

export const command = defineCommand({
  usage: 'follow [--runs] --state FILE -- COMMAND...',
  about:
    'Runs COMMAND for each new file or complete run, one at a time, and again until it exits with 0.\n' +
    'It gets DROPMESH_EVENT_ID, DROPMESH_EVENT_PRODUCER and DROPMESH_EVENT_NAME, and the JSON on standard input.',
  operands: true,
  flags: {
    state: { schema: Text, value: 'FILE', help: 'Where to note what has been handled' },
    runs: { schema: Switch, help: 'Follow runs, not files' },
    delivered: {
      schema: v.optional(Text),
      value: 'FOLDER',
      help: 'With --runs: wait until an export has written each to this target',
    },
    from: {
      schema: From,
      value: 'WHEN',
      default: 'now',
      help: 'Where a new state file starts: now, beginning or a date',
    },
    ...producerFlag,
    ...prefixFlag('Only names that start with this'),
    once: { schema: Switch, help: 'Handle what is new, and exit' },
    url: { ...nodesFlag.nodes, default: nodeFlags.url.default, help: 'The nodes to ask; their peers are tried too' },
    token: nodeFlags.token,
    timeout: nodeFlags.timeout,
  },
  sections: {
    Examples: [
      ['dropmesh follow --state seen --from beginning -- ./ocr.sh', 'Each file, the old ones too'],
      ['dropmesh follow --runs --state seen -- ./pipeline.sh', 'Each run, once it is whole'],
    ],
    'Exit codes': [
      ['0', 'It was told to stop; with --once, it is up to date'],
      ['1', 'The state file cannot be used; with --once, the command failed'],
      ['2', 'A bad flag or argument'],
      ['4', 'With --once, no node answers'],
      ['5', 'The token is missing or wrong'],
    ],
  },
  async run(
    { state: path, runs, delivered, from, producer, prefix, once, url: urls, token, timeout },
    _given,
    command,
  ) {
    const [program] = command;
    if (!program) throw usageError('give the command after --');
    if (!which.sync(program, { nothrow: true }))
      throw usageError(`${program} is no program that can be run; no shell is used`);
    if (delivered && !runs) throw usageError('--delivered needs --runs');
    const scope = describeScope({ producers: producer ? [producer] : undefined, prefix });
    const subject = runs ? scope.replace('files', 'runs') : scope;
    const feed = (runs ? runFeed : fileFeed)({ producer, prefix });
    const state = await FollowState.open(path);
    try {
      await new Follower(
        state,
        feed,
        { urls, token, timeoutMs: timeout, subject, from, delivered, command, once },
        stopSignal(),
      ).run();
      return exitCodes.done;
    } catch (error) {
      if (!(error instanceof DropmeshError)) throw error;
      warn(messageOf(error) + (hasCode(error, 'unauthorized') ? '; set DROPMESH_TOKEN' : ''));
      return exitCodeOf(error);
    } finally {
      state.close();
    }
  },
});
