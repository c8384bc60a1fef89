import { allFinished, idsOf } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { inTheWay } from '../../shared/disk/safe-paths.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import { sha256 } from '../../shared/protocol/file.ts';
import type { FileEntry, RunInfo } from '../../shared/protocol/runs.ts';
import { checkRun, traceFiles } from '../../shared/runs/check.ts';
import { findRun, type Run, versionsOf } from '../../shared/runs/find.ts';
import { checksumsOf, pagesOfList, readListPage } from '../../shared/runs/list.ts';
import type { Database } from '../../shared/store/database.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import { type Lookup, lookUp } from '../../shared/store/lookup.ts';
import { noteDelivery, withdrawDeliveries } from '../../shared/store/runs.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskOutcome, TaskRun } from '../../shared/tasks/task-type.ts';
import { makeWay } from './clashes.ts';
import { isThere, pathOf, type Step, writeFile } from './write.ts';

/** How far the delivery of one run has come. */
interface Progress {
  /** Where the next page of the list starts; null once the files are done, and the markers begun. */
  offset: number | null;
  /** The files that take more steps, with what each one's last step returned. */
  open: { entry: FileEntry; resume: unknown }[];
  /** Something has been written, so the markers were taken away. */
  changed: boolean;
  closing: boolean;
}

export interface RunStep extends Step, Pick<TaskRun<unknown>, 'id' | 'note'> {
  database: Database;
  /** The target's name, and the folder in it that has the producers. */
  name: string;
  below: string;
  /** Whether a run that is not whole is waited for. */
  waits: boolean;
}

/** Writes one run: its files, its SHA256SUMS, and its markers last. A marker is never there beside half a run. */
class RunWriter {
  readonly #step: RunStep;
  readonly #store: Store;
  readonly #run: Run;
  readonly #progress: Progress;
  readonly #folder: string;
  #changing: Promise<void> | undefined;

  constructor(step: RunStep, store: Store, run: Run, progress: Progress) {
    this.#step = step;
    this.#store = store;
    this.#run = run;
    this.#progress = progress;
    this.#folder = pathOf(step.below, run.producer, run.name);
  }

  /** Undefined for a file that this node has yet to fetch. */
  async #lookUp(entries: FileEntry[]): Promise<((Lookup & { file: FileRecord }) | undefined)[]> {
    const traced = await traceFiles(this.#step.node, this.#store, this.#run, entries);
    return allFinished(
      traced.map(async ({ id, path, file: info }) => {
        const { file, ...rest } = await lookUp(this.#step.database, info?.id ?? id);
        if (file?.inMesh === 'deleted') throw new DropmeshError('incomplete', `${path} was deleted`);
        return file?.layout ? { ...rest, file } : undefined;
      }),
    );
  }

  async #markers(run = this.#run): Promise<FileEntry[]> {
    const markers: FileEntry[] = [];
    for await (const { files } of pagesOfList(this.#step.node, this.#store, run)) {
      markers.push(...files.filter(({ marker }) => marker));
      if (!files.at(-1)?.marker) break;
    }
    return markers;
  }

  /** Those of other versions that this one has no file for. */
  async #takeOtherMarkersAway(versions: Run[]): Promise<void> {
    const { node, target } = this.#step;
    const others: FileEntry[] = [];
    for (const version of versions) if (version.id !== this.#run.id) others.push(...(await this.#markers(version)));
    const paths = new Set(others.map(({ path }) => path));
    for await (const { files } of pagesOfList(node, this.#store, this.#run)) {
      for (const { path } of files) paths.delete(path);
      if (paths.size === 0) return;
    }
    for (const { path, sha256 } of others.filter(({ path }) => paths.has(path))) {
      const place = pathOf(this.#folder, path);
      if ((await (await target.look(place))?.sha256()) === sha256) await target.remove(place);
    }
  }

  /** Takes back all that says that the folder has a whole run. */
  async #takeMarkersAway(): Promise<void> {
    const { node, target, name } = this.#step;
    const versions: Run[] = [];
    for await (const version of versionsOf(node, this.#store, this.#run)) versions.push(version);
    await withdrawDeliveries(this.#store, idsOf(versions), { target: name, path: this.#folder });
    await this.#takeOtherMarkersAway(versions);
    const markers = await this.#markers();
    for (const [i, marker] of (await this.#lookUp(markers)).entries()) {
      const path = pathOf(this.#folder, (markers[i] as FileEntry).path);
      const found = await target.look(path);
      if (!found) continue;
      if (!marker) throw new DropmeshError('behind', `node ${this.#store.name} has yet to fetch ${path}`);
      // It throws if the one there is not ours.
      await isThere(this.#store, marker.file, found);
      await target.remove(path);
    }
    this.#progress.changed = true;
  }

  async #beforeChange(): Promise<void> {
    if (!this.#progress.changed && !this.#progress.closing) this.#changing ??= this.#takeMarkersAway();
    await this.#changing;
    this.#progress.changed = true;
  }

  /** One step of each open file. Resolves with false if none could take one. */
  async #writeOpen(): Promise<boolean> {
    const { open } = this.#progress;
    const found = await this.#lookUp(open.map(({ entry }) => entry));
    let large = 0;
    // A file that stands where the run's folder belongs has no markers below it.
    const beforeChange = async (path: string): Promise<void> =>
      path.startsWith(`${this.#folder}/`) ? this.#beforeChange() : undefined;
    const steps = open.map(async (one, i) => {
      const [lookup, { path, size }] = [found[i], one.entry];
      if (!lookup || (size > limits.batchBytes && ++large > limits.largeFilesAtOnce)) return one;
      if (!one.resume) {
        await makeWay({ ...this.#step, store: this.#store, beforeChange }, lookup.file);
        await this.#makeRoomFor(one.entry);
      }
      const written = await writeFile(this.#step, lookup, pathOf(this.#folder, path), one.resume, () =>
        this.#beforeChange(),
      );
      return typeof written === 'object' ? { ...one, resume: written.resume } : [];
    });
    this.#progress.open = (await allFinished(steps)).flat();
    return open.length === 0 || found.some(Boolean);
  }

  /** The checksums that an earlier version got may stand where this one has a file of its own. */
  async #makeRoomFor(entry: FileEntry): Promise<void> {
    if (!/^SHA256SUMS(\.dropmesh)*$/.test(entry.path)) return;
    const [{ target }, path] = [this.#step, pathOf(this.#folder, entry.path)];
    await target.use(this.#store, async () => {
      const hash = await (await target.look(path))?.sha256();
      if (!hash || hash === entry.sha256 || !(await this.#isEarlierChecksums(hash))) return;
      await this.#beforeChange();
      await target.remove(path);
    });
  }

  /** A run's own file of that name keeps it. */
  async #checksumsPath(checksums: Buffer): Promise<string> {
    const isTaken = (name: string): boolean => checksums.includes(`  ${name}\n`) || checksums.includes(`  ${name}/`);
    let name = 'SHA256SUMS';
    while (isTaken(name)) name += '.dropmesh';
    return pathOf(this.#folder, name);
  }

  async #isEarlierChecksums(hash: string): Promise<boolean> {
    const { node } = this.#step;
    for await (const version of versionsOf(node, this.#store, this.#run)) {
      const isEarlier = version.head.timestamp < this.#run.head.timestamp;
      if (isEarlier && sha256(await checksumsOf(node, this.#store, version)) === hash) return true;
    }
    return false;
  }

  async #writeChecksums(): Promise<void> {
    const { node, target } = this.#step;
    const checksums = await checksumsOf(node, this.#store, this.#run);
    const path = await this.#checksumsPath(checksums);
    const found = await target.look(path);
    const hash = await found?.sha256();
    if (hash === sha256(checksums)) return target.keep(path);
    if (found && !(await this.#isEarlierChecksums(hash ?? '')))
      throw inTheWay(found.place, 'exists, and is that of no earlier version of this run');
    await this.#beforeChange();
    await target.writeBytes(path, checksums);
  }

  async step(): Promise<TaskOutcome> {
    const { node, target, name } = this.#step;
    const [store, progress] = [this.#store, this.#progress];
    let folders: string[] = [];
    if (progress.open.length === 0 && progress.offset !== null) {
      const page = await readListPage(node, store, this.#run, progress.offset, limits.exportedAtOnce);
      folders = page.folders;
      progress.open = page.files.filter(({ marker }) => !marker).map((entry) => ({ entry, resume: null }));
      progress.offset = page.next ?? null;
    } else if (progress.open.length === 0 && !progress.closing) {
      await target.use(store, () => this.#writeChecksums());
      progress.open = (await this.#markers()).map((entry) => ({ entry, resume: null }));
      progress.closing = true;
    }
    const gotOn = await this.#writeOpen();
    // After the files, which make way for the run's folder.
    for (const folder of folders) await target.use(store, () => target.makeFolder(pathOf(this.#folder, folder)));
    if (progress.open.length > 0 || !progress.closing) return { resume: progress, later: !gotOn };
    await noteDelivery(store, this.#run.id, { target: name, path: this.#folder });
    if (progress.changed) node.metrics.deliveries.inc();
    return progress.changed ? 'delivered' : 'unchanged';
  }
}

/** What is to become of a run. One that is `short` of copies can be expected to get them. */
export async function judgeRun(
  node: ReadContext,
  store: Store,
  id: string,
): Promise<{ run: Run; verdict: RunInfo['state'] | 'superseded' | 'short'; reason: string | null }> {
  const run = await findRun(node, store, id);
  const { state, reason, deleted } = await checkRun(node, store, run);
  for await (const version of versionsOf(node, store, run)) {
    if (version.id === id || state === 'deleted') break;
    if ((await checkRun(node, store, version)).state === 'complete') return { run, verdict: 'superseded', reason };
  }
  return { run, verdict: state === 'incomplete' && deleted === 0 ? 'short' : state, reason };
}

/** One step of a run's delivery. Each begins with a look at whether the run is still whole, and the newest. */
export async function deliverRun(step: RunStep, id: string, earlier: unknown): Promise<TaskOutcome> {
  const store = await step.database.open();
  const progress = structuredClone(
    (earlier as Progress | undefined) ?? { offset: 0, open: [], changed: false, closing: false },
  );
  const { run, verdict, reason } = await judgeRun(step.node, store, id);
  if (verdict === 'complete') return new RunWriter(step, store, run, progress).step();
  if (verdict === 'deleted' || verdict === 'superseded') return verdict;
  if (!step.waits) throw new DropmeshError('incomplete', `the run is incomplete: ${reason}`);
  // The log brings a run again when a file of it is restored.
  return verdict === 'short' ? { resume: progress, later: true } : verdict;
}
