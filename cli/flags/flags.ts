import ms from 'ms';
import * as v from 'valibot';
import { limits, MiB } from '../../shared/base/limits.ts';
import { logLevels } from '../../shared/base/log.ts';
import { Timetable } from '../../shared/base/timetable.ts';
import { digits, duration, queryDate, size } from '../../shared/base/values.ts';
import { NodeUrl, Secret } from '../../shared/protocol/file.ts';
import { IgnorePattern } from '../../watcher/scan/ignore.ts';
import { type Flags, usageError, type Values } from './command.ts';

export const Switch = v.pipe(
  v.optional(v.string(), 'false'),
  v.regex(/^(true|false|1|0|yes|no)$/i, 'must be true or false'),
  v.transform((text) => /^(true|1|yes)$/i.test(text)),
);

export const Text = v.pipe(v.string(), v.nonEmpty('must not be empty'));

/** A moment that has been. */
export const PastDate: v.GenericSchema<unknown, number> = v.pipe(
  queryDate,
  v.check((time) => time <= Date.now(), 'must not be in the future'),
);

type List<T> = v.GenericSchema<string | undefined, T[]>;

/** By default, items stand between commas or line ends. A comma inside braces belongs to its item, as in *.{a,b}. */
export function listOf<T>(item: v.GenericSchema<string, T>, separator = /[\r\n]|,(?![^{\r\n]*\})/): List<T> {
  const split = (text: string): string[] => text.split(separator).flatMap((part) => part.trim() || []);
  return v.pipe(v.optional(v.string(), ''), v.transform(split), v.array(item));
}

/** For items that never hold a space, such as URLs or name=URL: spaces and line ends part them as commas do. */
export function spacedListOf<T>(item: v.GenericSchema<string, T>): List<T> {
  const split = (text: string): string[] => text.replace(/\s*=\s*/g, '=').match(/[^\s,]+/g) ?? [];
  return v.pipe(v.optional(v.string(), ''), v.transform(split), v.array(item));
}

export const commonFlags = {
  token: { schema: v.optional(Secret), value: 'SECRET', secret: true, help: 'The token; best set as DROPMESH_TOKEN' },
  'log-level': {
    schema: v.picklist(logLevels, `must be one of ${logLevels.join(', ')}`),
    value: 'LEVEL',
    default: 'info',
    help: logLevels.join(', '),
  },
} satisfies Flags;

export const accessFlags = {
  'read-tokens': {
    schema: listOf(Secret),
    value: 'SECRET,...',
    list: true,
    secret: true,
    help: 'Tokens that may only read',
  },
  'no-auth': { schema: Switch, help: 'Listen beyond loopback without a token' },
} satisfies Flags;

export const nodesFlag = {
  nodes: {
    schema: v.pipe(
      spacedListOf(NodeUrl),
      v.nonEmpty('must have a URL'),
      v.transform((urls) => [...new Set(urls)]),
    ),
    value: 'URL,URL',
    list: true,
    help: 'The nodes to call',
  },
} satisfies Flags;

export const schedulerFlags = {
  every: { schema: duration(10), value: 'TIME', default: '2s', help: 'The time from one tick of a node to its next' },
} satisfies Flags;

export const storageFlags = {
  'min-free': {
    schema: size(),
    value: 'SIZE',
    default: '1GiB',
    help: 'Refuse fragments when less disk than this is free',
  },
  retain: {
    schema: v.optional(duration(1)),
    value: 'TIME',
    help: 'Delete files, on every node, this long after they were stored',
  },
  'force-retain': { schema: Switch, help: 'Allow a --retain of less than a day' },
  trash: {
    schema: duration(0, limits.maxTrashMs),
    value: 'TIME',
    default: ms(limits.trashMs),
    help: "Keep a deleted file's bytes this long, for restore; 0 is not at all",
  },
  'audit-retain': {
    schema: duration(1000),
    value: 'TIME',
    default: ms(limits.auditRetainMs),
    help: "Keep the audit's rows this long",
  },
  'scrub-every': {
    schema: duration(0, limits.taskEveryMs),
    value: 'TIME',
    default: '30d',
    help: 'Check every stored byte this often; 0 is never',
  },
  'no-delete': { schema: Switch, help: "Refuse all deletion, the peers' too" },
} satisfies Flags;

export const extensionFlags = {
  plugin: { schema: listOf(Text), value: 'FILE,FILE', list: true, help: 'Modules that add services and task types' },
  config: { schema: v.optional(Text), value: 'FILE', help: 'A JSON file with settings for single peers and for tasks' },
} satisfies Flags;

export const markerFlags = {
  marker: {
    schema: v.pipe(
      // An unset variable must not turn the waiting off.
      v.optional(v.pipe(v.string(), v.regex(/[^\s,]/, 'must not be empty'))),
      listOf(v.pipe(v.string(), v.regex(/^[^/\\]+$/, 'must be a name without a slash; see --run-depth'))),
    ),
    value: 'GLOB,GLOB',
    list: true,
    help: 'Make runs: a subfolder is held back until such a file is in it',
  },
  'run-depth': {
    schema: digits(1, limits.runDepth),
    value: 'N',
    default: '1',
    help: 'How deep the runs are: 2 for instrument/run/DONE',
  },
} satisfies Flags;

export function checkMarkers({ marker, 'run-depth': depth }: Values<typeof markerFlags>): void {
  if (marker.length === 0 && depth > 1) throw usageError('--run-depth needs a --marker');
}

export const bandwidthFlag = {
  bandwidth: {
    schema: v.optional(Timetable),
    value: 'RATE',
    help: 'Bytes a second on the wire, or a timetable: "08:00,512KiB 19:00,off"',
  },
} satisfies Flags;

export const watcherFlags = {
  copies: {
    schema: v.optional(digits(1, limits.copies)),
    value: 'N',
    help: 'Stores that must hold a file (default a majority)',
  },
  settle: { schema: duration(), value: 'TIME', default: '2s', help: 'How long a file must stay unchanged' },
  hold: {
    schema: duration(),
    value: 'TIME',
    default: '60s',
    help: 'How long an original stays in .dropmesh after its receipt',
  },
  rescan: { schema: duration(10), value: 'TIME', default: '10s', help: 'The longest time between two scans' },
  'fragment-size': {
    schema: v.optional(size(1, limits.fragmentBytes)),
    value: 'SIZE',
    help: 'Bytes in a fragment (default 1MiB; hex 512)',
  },
  pass: {
    schema: v.optional(digits(1, limits.batchFragments)),
    value: 'N',
    help: `Fragments sent together (default ${limits.passBytes / MiB}MiB of them; hex 50)`,
  },
  ...bandwidthFlag,
  ignore: { schema: listOf(IgnorePattern), value: 'GLOB,GLOB', list: true, help: 'Names that are meant to stay' },
  'no-default-ignore': { schema: Switch, help: "Send temporary names and other programs' files, such as *.part, too" },
  ...markerFlags,
  keep: { schema: Switch, help: 'Leave originals in place, and send only changes' },
  'remove-empty-folders': {
    schema: v.optional(duration()),
    value: 'AGE',
    help: 'Remove folders that have been empty for this long',
  },
  protocol: {
    schema: v.picklist(['batch', 'hex'], 'must be batch or hex'),
    value: 'NAME',
    default: 'batch',
    help: "batch, or hex for the Java system's consumers",
  },
  'metrics-port': {
    schema: v.optional(digits(1, 65535)),
    value: 'PORT',
    help: "Serve the watcher's /metrics on this port",
  },
} satisfies Flags;

export function checkRetention({
  retain,
  'force-retain': forced,
  'no-delete': noDelete,
}: Values<typeof storageFlags>): void {
  if (retain === undefined) return;
  if (noDelete) throw usageError('--retain deletes files, which --no-delete forbids');
  if (retain < limits.minRetainMs && !forced)
    throw usageError('--retain is under a day: add --force-retain if you mean it');
}

export function checkWatcher(flags: Values<typeof watcherFlags>): void {
  const { protocol, copies, keep, 'fragment-size': fragmentSize = 0 } = flags;
  checkMarkers(flags);
  if (keep && flags['remove-empty-folders'] !== undefined)
    throw usageError('--remove-empty-folders changes the folder, which --keep forbids');
  if (protocol !== 'hex') return;
  if (copies !== 1) throw usageError('--protocol hex needs --copies 1: an OK stands for one store only');
  // An envelope is four times its fragment.
  if (fragmentSize > limits.bodyBytes / 8) throw usageError('--protocol hex needs a --fragment-size of at most 4MiB');
}
