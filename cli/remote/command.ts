import * as v from 'valibot';
import { DropmeshClient } from '../../client/index.ts';
import { hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { Timetable } from '../../shared/base/timetable.ts';
import { digits, duration } from '../../shared/base/values.ts';
import { commonPool } from '../../shared/http/client/transport.ts';
import { NodeUrl, Producer } from '../../shared/protocol/file.ts';
import { Scope } from '../../shared/protocol/queries.ts';
import { RunName } from '../../shared/protocol/runs.ts';
import type { Flag } from '../flags/command.ts';
import { type Command, type Definition, defineCommand, type Flags, type Values } from '../flags/command.ts';
import { commonFlags, Switch, Text } from '../flags/flags.ts';
import { exitCodeOf, exitCodes, warn } from './output.ts';

export const nodeFlags = {
  url: { schema: NodeUrl, value: 'URL', default: 'http://127.0.0.1:7400', help: 'The node to ask' },
  token: commonFlags.token,
  timeout: {
    schema: duration(1, 24 * 3_600_000),
    value: 'TIME',
    default: `${limits.requestMs / 1000}s`,
    help: 'Give up on a node that is silent for this long',
  },
  json: { schema: Switch, help: 'Print JSON' },
} satisfies Flags;

export const producerFlag = {
  producer: { schema: v.optional(Producer), value: 'NAME', exact: true, help: "Only this producer's files" },
} satisfies Flags;

export function prefixFlag(help: string): { prefix: Flag & { schema: v.GenericSchema<string | undefined> } } {
  return { prefix: { schema: v.optional(Text), value: 'TEXT', exact: true, help } };
}

export function runFlag(help: string): { run: Flag & { schema: v.GenericSchema<string | undefined> } } {
  return { run: { schema: v.optional(RunName), value: 'NAME|ID', exact: true, flagOnly: true, help } };
}

export const scopeFlag = {
  scope: {
    schema: Scope,
    value: 'NAME',
    default: 'mesh',
    help: 'Look names up in the mesh, or in this node alone: mesh or node',
  },
} satisfies Flags;

export const retriesFlag = {
  retries: { schema: digits(0, 1000), value: 'N', default: '5', help: 'How often to try a broken transfer again' },
} satisfies Flags;

interface RemoteDefinition<F extends Flags> extends Omit<Definition<F>, 'run' | 'sections'> {
  examples: [args: string, meaning: string][];
  /** What the exit codes mean that differ from one command to the next. */
  exits: Record<number, string>;
  timeout?: string;
  run(client: DropmeshClient, values: Values<F> & Values<typeof nodeFlags>, operands: string[]): Promise<number>;
}

/** A command that is a client of one node. */
export function defineRemoteCommand<F extends Flags>({ examples, exits, ...definition }: RemoteDefinition<F>): Command {
  const timeout = { ...nodeFlags.timeout, default: definition.timeout ?? nodeFlags.timeout.default };
  return defineCommand<Flags>({
    ...definition,
    flags: { ...definition.flags, ...nodeFlags, timeout },
    sections: {
      Examples: examples.map(([args, meaning]) => [`dropmesh ${args}`, meaning]),
      'Exit codes': Object.entries({
        ...exits,
        [exitCodes.usage]: 'A bad flag or argument',
        [exitCodes.unreachable]: 'The node or its store does not answer',
        [exitCodes.refused]: 'The token is missing or wrong, or the node forbids this',
      }),
    },
    async run(flags, _given, operands) {
      const values = flags as Values<F> & Values<typeof nodeFlags>;
      // Each write handles its own failure.
      for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
      commonPool.rules = { proxied: true, bandwidth: flags.bandwidth as Timetable | undefined };
      try {
        const client = new DropmeshClient({ url: values.url, token: values.token, timeoutMs: values.timeout });
        return await definition.run(client, values, operands);
      } catch (error) {
        // Without a code it is a bug, and keeps its stack.
        if (!(error instanceof Error && 'code' in error)) throw error;
        warn(messageOf(error) + (hasCode(error, 'unauthorized') ? '; set DROPMESH_TOKEN' : ''));
        return hasCode(error, 'bad_request') ? exitCodes.usage : exitCodeOf(error);
      }
    },
  });
}
