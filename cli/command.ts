import { parseArgs } from 'node:util';
import * as v from 'valibot';
import { DropmeshError } from '../shared/errors.ts';

export interface Flag {
  schema: v.GenericSchema;
  help: string;
  /** What the value is called in the help. A flag without one is a switch. */
  value?: string;
  default?: string;
  /** May be given several times, which is the same as one list with commas. */
  list?: true;
  /** Never repeated in a message. */
  secret?: true;
}

export type Flags = Record<string, Flag>;
export type Values<F extends Flags> = { [K in keyof F]: v.InferOutput<F[K]['schema']> };

/** Resolves with the exit code. */
export type Command = (args: string[]) => Promise<number>;

interface Definition<F extends Flags> {
  usage: string;
  about: string;
  flags: F;
  /** The flag that a bare argument stands for. */
  positional?: keyof F & string;
  /** `given` has the flags that the user set, as text. */
  run(values: Values<F>, given: Record<string, string>): Promise<number>;
}

export function usageError(message: string): DropmeshError {
  return new DropmeshError('bad_request', message);
}

export function variableOf(flag: string): string {
  return `DROPMESH_${flag.toUpperCase().replaceAll('-', '_')}`;
}

function helpOf({ usage, about, flags }: Pick<Definition<Flags>, 'usage' | 'about' | 'flags'>): string {
  const lines = Object.entries(flags).map(([name, flag]) => {
    return `  ${`--${name} ${flag.value ?? ''}`.padEnd(30)}${flag.help}${flag.default ? ` (default ${flag.default})` : ''}`;
  });
  const twins = 'Each flag can be set in the environment too: --log-level is DROPMESH_LOG_LEVEL.';
  return [`Usage: dropmesh ${usage}`, about, lines.join('\n'), twins].join('\n\n');
}

function readArguments(args: string[], flags: Flags, positional?: string): Record<string, string> {
  const options = Object.fromEntries(
    Object.entries(flags).map(([name, { value }]) => [name, { type: value ? 'string' : 'boolean' } as const]),
  );
  const given: Record<string, string> = {};
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind === 'positional') {
      // Named by its place, as it may be the second half of a secret.
      if (!positional || positional in given)
        throw usageError(`unexpected argument ${token.index + 1} after the command; quote a value that has spaces`);
      given[positional] = token.value;
    }
    if (token.kind !== 'option') continue;
    const { name, rawName, value, inlineValue } = token;
    const flag = Object.hasOwn(flags, name) ? flags[name] : undefined;
    if (!flag) throw usageError(`unknown flag ${rawName}`);
    if (flag.value && (value === undefined || (!inlineValue && value.startsWith('--'))))
      throw usageError(`${rawName} needs a value`);
    given[name] = flag.list && name in given ? `${given[name]},${value}` : (value ?? 'true');
  }
  return given;
}

/** Reads flags, then their environment twins, then defaults. A bad value is one line that names it. */
export function defineCommand<F extends Flags>(definition: Definition<F>): Command {
  return async (args) => {
    if (args.includes('--help') || args.includes('-h')) {
      console.log(helpOf(definition));
      return 0;
    }
    const given = readArguments(args, definition.flags, definition.positional);
    const values: Record<string, unknown> = {};
    for (const [name, flag] of Object.entries(definition.flags)) {
      const source = name in given ? `--${name}` : variableOf(name);
      const text = given[name] ?? (process.env[variableOf(name)] || undefined);
      if (text !== undefined) given[name] = text;
      const result = v.safeParse(flag.schema, text ?? flag.default, { abortEarly: true });
      if (!result.success && text === undefined) {
        throw usageError(`${name === definition.positional ? flag.value : `--${name}`} is required`);
      }
      if (!result.success) {
        // A URL may carry a password before its host, or a token in its query.
        const shown = flag.secret || /[@?]/.test(text ?? '') ? '' : ` ${JSON.stringify(text)}`;
        throw usageError(`${source}${shown} ${result.issues[0].message}`);
      }
      values[name] = result.output;
    }
    return definition.run(values as Values<F>, given);
  };
}
