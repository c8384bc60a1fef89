import { hash } from 'node:crypto';
import { groupBy } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';

// A stored name can be any text. These are the names under which it is written where a file system has rules.

/** Puts `ending` before the extension. A part that would be too long is cut, and a hash keeps it apart. */
function withEnding(part: string, ending: string): string {
  const [, stem = '', extension = ''] =
    /^(.+?)((?:\.[a-z\d]{1,8}(?=\.(?:gz|bz2|xz|zst)$))?\.[^./\s]{1,16})?$/is.exec(part) ?? [];
  if (Buffer.byteLength(part + ending) <= limits.pathPartBytes) return stem + ending + extension;
  const tail = `~${hash('sha256', stem).slice(0, 8)}${ending}${extension}`;
  const { read } = new TextEncoder().encodeInto(stem, new Uint8Array(limits.pathPartBytes - Buffer.byteLength(tail)));
  return stem.slice(0, read) + tail;
}

/** A name for one of several versions: `scan.pdf` becomes `scan-TIME.pdf`. */
export function versionedName(name: string, time: number): string {
  const start = name.lastIndexOf('/', name.length - 2) + 1;
  return name.slice(0, start) + withEnding(name.slice(start), `-${time}`);
}

/** Windows reads these as a separator, a drive or a stream, refuses them, or drops them at the end. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is looked for
const unfitForWindows = /[\\:*?"<>|\x00-\x1f\x7f]|[. ]$/g;
const windowsDevice = /^(?=(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|$))/i;

/** One part of a path as Windows can hold it: `a:b` becomes `a%3Ab`, and `CON` becomes `_CON`. */
export function escapeForWindows(part: string): string {
  const escaped = part.replace(unfitForWindows, (one) => `%${Buffer.from(one).toString('hex').toUpperCase()}`);
  return withEnding(escaped.replace(windowsDevice, '_') || '_', '');
}

/** Equal for names that Windows or macOS takes for the same. */
export function folded(name: string): string {
  return name.normalize('NFD').toUpperCase().toLowerCase();
}

/** The name of a part whose own is taken. It is the same every time, so a second download finds the first. */
export function asideName(part: string, original: string): string {
  return withEnding(part, `~${hash('sha256', original).slice(0, 8)}`);
}

interface Entry {
  /** With a final `/` for a folder. */
  name: string;
  part: string;
  paths: string[];
}

/** Of those that clash, one that needs no change keeps its name: a folder before a file, and else the first. */
function rankOf({ name, part }: Entry): string {
  return `${name === `${part}/` ? 0 : name === part ? 1 : 2}${name}`;
}

/**
 * Gives each path one that Windows and macOS can hold beside all the others, and that stays below its folder. A path
 * with a final `/` is an empty folder.
 */
export function portablePaths(paths: Iterable<string>, escapePart = escapeForWindows): Map<string, string> {
  const placed = new Map<string, string>();
  // Not by recursion: a name can have thousands of parts.
  const folders = [{ start: 0, place: '', paths: [...new Set(paths)] }];
  for (let folder = folders.pop(); folder; folder = folders.pop()) {
    const { start, place } = folder;
    const byName = groupBy(folder.paths, (path) => path.slice(start, path.indexOf('/', start) + 1 || undefined));
    for (const path of byName.get('') ?? []) placed.set(path, place);
    byName.delete('');
    const entries = [...byName]
      .map(([name, paths]): Entry => ({ name, part: escapePart(name.replace(/\/$/, '')), paths }))
      .sort((a, b) => (rankOf(a) < rankOf(b) ? -1 : 1));
    const wanted = new Set(entries.map(({ part }) => folded(part)));
    const taken = new Set<string>();
    for (const { name, part, paths } of entries) {
      let free = part;
      while (taken.has(folded(free)) || (free !== part && wanted.has(folded(free)))) free = asideName(free, name);
      taken.add(folded(free));
      if (name.endsWith('/')) folders.push({ start: start + name.length, place: `${place}${free}/`, paths });
      else placed.set(paths[0] as string, place + free);
    }
  }
  return placed;
}
