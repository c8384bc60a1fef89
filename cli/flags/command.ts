import { parseArgs } from 'node:util';
import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';

export interface Flag {
  schema: v.GenericSchema;
  help: string;
  /** What the value is called in the help. A flag without one is a switch. */
  value?: string;
  default?: string;
  /** One letter that stands for the flag. */
  short?: string;
  /** May be given several times, which is the same as one list with commas. */
  list?: true;
  /** A stored file's name, which may really end in a line break. */
  exact?: true;
  /** Never repeated in a message. */
  secret?: true;
  /** Has no twin in the environment, where a value that was meant for another command would destroy files. */
  flagOnly?: true;
}

export type Flags = Record<string, Flag>;
export type Values<F extends Flags> = { [K in keyof F]: v.InferOutput<F[K]['schema']> };

export interface Command {
  /** Resolves with the exit code. */
  (args: string[]): Promise<number>;
  /** The help and the manual's reference are made from this. */
  syntax: Syntax;
}

export interface Definition<F extends Flags> {
  usage: string;
  about: string;
  flags: F;
  /** The flag that a bare argument stands for. */
  positional?: keyof F & string;
  /** Takes any number of bare arguments instead. */
  operands?: true;
  /** Lists that follow the flags in the help, by heading: a term and its meaning on each line. */
  sections?: Record<string, [term: string, meaning: string][]>;
  /** A flag with which the required ones may be left out. Their values are then undefined. */
  excuse?: keyof F & string;
  /** `given` has the flags that the user set, as text. */
  run(values: Values<F>, given: Record<string, string>, operands: string[]): Promise<number>;
}

type Syntax = Omit<Definition<Flags>, 'run'>;

export function usageError(message: string): DropmeshError {
  return new DropmeshError('bad_request', message);
}

export function variableOf(flag: string): string {
  return `DROPMESH_${flag.toUpperCase().replaceAll('-', '_')}`;
}

function helpOf({ usage, about, flags, sections = {} }: Syntax): string {
  const lines = Object.entries(flags).map(([name, flag]) => {
    const term = `${flag.short ? `-${flag.short}, ` : ''}--${name} ${flag.value ?? ''}`;
    return `  ${term.padEnd(29)} ${flag.help}${flag.default ? ` (default ${flag.default})` : ''}${flag.flagOnly ? ' (never from the environment)' : ''}`;
  });
  const twins = 'Each flag can be set in the environment too: --token is DROPMESH_TOKEN.';
  const lists = Object.entries(sections).map(([heading, rows]) => {
    const width = Math.max(...rows.map(([term]) => term.length));
    return [`${heading}:`, ...rows.map(([term, meaning]) => `  ${term.padEnd(width)}  ${meaning}`)].join('\n');
  });
  return [`Usage: dropmesh ${usage}`, about, lines.join('\n'), twins, ...lists].join('\n\n');
}

function readArguments(args: string[], syntax: Syntax): { given: Record<string, string>; operands: string[] } {
  const { flags, positional } = syntax;
  const options = Object.fromEntries(
    Object.entries(flags).map(([name, { value, short }]) => [
      name,
      { type: value ? 'string' : 'boolean', ...(short && { short }) } as const,
    ]),
  );
  const given: Record<string, string> = {};
  const operands: string[] = [];
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind === 'positional' && syntax.operands) operands.push(token.value);
    else if (token.kind === 'positional') {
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
  return { given, operands };
}

/** A script or a settings file that was saved on Windows leaves these around its values. */
function withoutLineEnds(text: string | undefined): string | undefined {
  return text?.replace(/^[\uFEFF\r\n]+|[\r\n]+$/g, '');
}

/** `source` is where the text stands, for the message. */
export function readFlag(flag: Flag, text: string | undefined, source: string): unknown {
  const result = v.safeParse(flag.schema, text ?? flag.default, { abortEarly: true });
  if (result.success) return result.output;
  if (text === undefined) throw usageError(`${source} is required`);
  // A URL may carry a password before its host, or a token in its query.
  const shown = flag.secret || /[@?]/.test(text) ? '' : ` ${JSON.stringify(text)}`;
  throw usageError(`${source}${shown} ${result.issues[0].message}`);
}

/** Reads flags, then their environment twins, then defaults. A bad value is one line that names it. */
export function defineCommand<F extends Flags>(definition: Definition<F>): Command {
  const command = async (args: string[]): Promise<number> => {
    const flagArgs = args.includes('--') ? args.slice(0, args.indexOf('--')) : args;
    if (flagArgs.includes('--help') || flagArgs.includes('-h')) {
      console.log(helpOf(definition));
      return 0;
    }
    const { given, operands } = readArguments(args, definition);
    const values: Record<string, unknown> = {};
    const { excuse, positional } = definition;
    for (const [name, flag] of Object.entries(definition.flags)) {
      const source = name in given ? `--${name}` : variableOf(name);
      const typed = flag.exact ? given[name] : withoutLineEnds(given[name]);
      const twin = flag.flagOnly ? undefined : withoutLineEnds(process.env[variableOf(name)]);
      const text = typed ?? (twin || undefined);
      if (text !== undefined) given[name] = text;
      if (text === undefined && excuse && excuse in given && !v.is(flag.schema, flag.default)) continue;
      const missing = name === positional ? String(flag.value) : `--${name}`;
      values[name] = readFlag(flag, text, text === undefined ? missing : source);
    }
    return definition.run(values as Values<F>, given, operands);
  };
  return Object.assign(command, { syntax: definition });
}
