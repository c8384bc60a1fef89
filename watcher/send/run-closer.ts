import { join, relative, sep } from 'node:path';
import { groupBy } from '../../shared/base/arrays.ts';
import type { DropmeshError } from '../../shared/base/errors.ts';
import type { RunKey } from '../../shared/protocol/runs.ts';
import { foldersAbove } from '../../shared/protocol/runs.ts';
import type { Context } from '../context.ts';
import type { Markers } from '../scan/markers.ts';
import type { Drop } from '../state/drop.ts';
import type { Member } from '../state/open-runs.ts';
import { asFailure } from './nodes.ts';
import type { UploadResult } from './upload.ts';

/** Gives the mesh each run's list. Until that has its copies, the run's last marker counts as not stored. */
export class RunCloser {
  readonly #context: Context;
  readonly #markers: Markers | undefined;
  /** By name: why the mesh has no list of a run whose markers it has. */
  readonly #refusals = new Map<string, DropmeshError>();

  constructor(context: Context) {
    this.#context = context;
    // The Java system's consumers know no runs.
    this.#markers = context.options.protocol === 'hex' ? undefined : context.options.markers;
  }

  #memberOf({ record: { producer, filename, timestamp }, manifest }: Drop): Member | undefined {
    const name = this.#markers?.runOf(filename);
    if (name === undefined || !manifest) return undefined;
    const file = { path: filename.slice(name.length + 1), timestamp, size: manifest.size, sha256: manifest.sha256 };
    if (!this.#markers?.isMarker(filename)) return { producer, name, file };
    const root = join(this.#context.stateFolder.root, name);
    const inside = [...this.#context.inventory.folders].filter((folder) => folder.startsWith(root + sep));
    const folders = inside.map((folder) => relative(root, folder).replaceAll(sep, '/'));
    return { producer, name, file: { ...file, marker: true }, folders };
  }

  #remember(drops: Drop[]): void {
    for (const member of drops.flatMap((drop) => this.#memberOf(drop) ?? [])) this.#context.state.runs.add(member);
  }

  /** Whether the folder has a marker of this run that is not stored yet, beside `these`. */
  #expectsMarker(run: string, these: Drop[] = []): boolean {
    const { inventory, state } = this.#context;
    return [...inventory.files.keys()].some((filename) => {
      if (!filename.startsWith(`${run}/`) || !this.#markers?.isMarker(filename)) return false;
      const drop = state.inFolder.get(filename);
      return !drop || !(drop.record.receipt || these.includes(drop));
    });
  }

  /** Notes the files that have just got their first receipt, and closes the runs of the markers among them. */
  async take(results: Map<Drop, UploadResult>): Promise<void> {
    const markers = this.#markers;
    if (!markers) return;
    const { state, log } = this.#context;
    const stored = [...results.keys()].filter((drop) => typeof results.get(drop) === 'number' && !drop.record.receipt);
    const closing = stored.filter(({ record }) => markers.isMarker(record.filename));
    this.#remember(stored.filter((drop) => !closing.includes(drop)));
    for (const { filename } of stored.flatMap(({ moved, record }) => (moved ? record : [])))
      if (markers.runOf(filename) !== undefined)
        log.warn({ filename }, 'it was written to after its receipt, and its run gets it only with the next marker');
    for (const [name = '', drops] of groupBy(closing, ({ record }) => markers.runOf(record.filename))) {
      const run = { producer: drops[0].record.producer, name };
      // What --keep has left in the folder belongs to the run, whenever it was sent.
      const kept = [...state.inFolder.values()].filter(
        ({ record }) => record.receipt && record.producer === run.producer && markers.runOf(record.filename) === name,
      );
      if (this.#expectsMarker(name, drops)) {
        this.#remember(drops);
        continue;
      }
      const members = [
        ...state.runs.membersOf(run),
        ...[...kept, ...drops].flatMap((drop) => this.#memberOf(drop) ?? []),
      ];
      const failure = await this.#close(run, members);
      // Files must not wait for an upgrade. The list follows once there is one.
      if (failure?.code === 'older_release') {
        this.#remember([...kept, ...drops]);
        this.#refusals.set(name, failure);
      } else if (failure) for (const drop of drops) results.set(drop, failure);
    }
  }

  async #close(run: RunKey, members: Member[]): Promise<DropmeshError | undefined> {
    const { nodes, state, closeRun, log } = this.#context;
    const oldestFirst = members.map(({ file }) => file).sort((a, b) => a.timestamp - b.timestamp);
    const files = new Map(oldestFirst.map((file) => [file.path, file]));
    const folders = members.findLast((member) => member.folders)?.folders ?? [];
    // A file may have left and a folder have taken its name, or the other way round.
    for (const folder of folders) files.delete(folder);
    for (const path of files.keys()) if (foldersAbove(path).some((folder) => files.has(folder))) files.delete(path);
    const entries = [...files.values(), ...folders.map((folder) => ({ folder }))];
    try {
      const { id, files, size } = await nodes.call(nodes.route(), (url) => closeRun(url, run, entries));
      log.info({ run: run.name, id, files, size }, 'closed');
    } catch (error) {
      return asFailure(error);
    }
    state.runs.remove(run, members);
    this.#refusals.delete(run.name);
    return undefined;
  }

  /** Closes the runs whose markers are all stored already. */
  async round(): Promise<void> {
    const { state } = this.#context;
    for (const run of [...state.runs.marked.values()]) {
      if (this.#expectsMarker(run.name)) continue;
      const members = state.runs.membersOf(run);
      const closed = members.slice(0, members.findLastIndex(({ file }) => file.marker) + 1);
      const failure = closed.length > 0 && (await this.#close(run, closed));
      if (failure) this.#refusals.set(run.name, failure);
    }
    await state.sync();
  }

  /** Every list that the mesh can take has been given to it. */
  get isSettled(): boolean {
    return [...this.#refusals.values()].every(({ code }) => code === 'older_release');
  }

  refusals(): string[] {
    return [...this.#refusals].map(
      ([name, { message }]) => `${name}: its files are stored, but not its list: ${message}`,
    );
  }
}
