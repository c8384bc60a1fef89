import picomatch from 'picomatch';
import { foldersAbove } from '../../shared/protocol/runs.ts';

/** The rules of --marker: which folders are runs, and which files close them. Names are paths with `/`. */
export class Markers {
  /** For messages. */
  readonly label: string;
  readonly #literals: string[];
  readonly #globs: RegExp[];
  readonly #depth: number;
  readonly #above: number;

  /** `above` counts the folders of a prefix, which are no part of --run-depth. */
  constructor(patterns: string[], depth: number, above = 0) {
    this.label = patterns.join(' or ');
    // One name may have commas of its own.
    this.#literals = [...patterns, patterns.join(','), patterns.join(', ')].map((name) => name.normalize());
    this.#globs = patterns.map((glob) => picomatch.makeRe(glob.normalize(), { dot: true, nonegate: true, flags: 's' }));
    this.#depth = depth + above;
    this.#above = above;
  }

  /** The run that a file is in. */
  runOf(filename: string): string | undefined {
    let end = -1;
    for (let depth = 0; depth < this.#depth; depth++) {
      end = filename.indexOf('/', end + 1);
      if (end < 0) return undefined;
    }
    return filename.slice(0, end);
  }

  /** A name that was spelt out is a marker even if it looks temporary. */
  isSpeltOut(name: string): boolean {
    return this.#literals.includes(name.normalize());
  }

  hasMarkerName(filename: string): boolean {
    const name = filename.slice(filename.lastIndexOf('/') + 1).normalize();
    return this.#literals.includes(name) || this.#globs.some((glob) => glob.test(name));
  }

  isMarker(filename: string): boolean {
    return this.runOf(filename)?.length === filename.lastIndexOf('/') && this.hasMarkerName(filename);
  }

  /** Looks through a folder's files for their runs' markers. */
  survey(filenames: Iterable<string>): Survey {
    const marked = new Set<string>();
    const runs = new Set<string>();
    /** By the run that it is in, or by its own folder if that is above the runs. */
    const strays = new Map<string, string>();
    for (const filename of filenames) {
      const run = this.runOf(filename);
      if (run !== undefined) runs.add(run);
      if (!this.hasMarkerName(filename)) continue;
      const folder = foldersAbove(filename).at(-1);
      if (run === folder && run !== undefined) marked.add(run);
      else if (folder !== undefined && foldersAbove(filename).length > this.#above) strays.set(run ?? folder, filename);
    }
    const misplaced = new Map<string, string>();
    for (const run of runs) {
      const stray = [run, ...foldersAbove(run)].map((folder) => strays.get(folder)).find(Boolean);
      if (stray && !marked.has(run)) misplaced.set(run, this.#misplaced(stray));
    }
    return { marked, misplaced };
  }

  #misplaced(marker: string): string {
    const depth = foldersAbove(marker).length;
    const where = depth > this.#depth ? 'too deep' : 'not deep enough';
    return `${marker} is ${where} to close a run; if it should, use --run-depth ${depth - this.#above}`;
  }
}

export interface Survey {
  /** The runs that have a marker. */
  marked: Set<string>;
  /** By run: why the marker that seems to be meant for it does not count. */
  misplaced: Map<string, string>;
}
