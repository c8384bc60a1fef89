import { createHash } from 'node:crypto';
import { renameSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Alarm, pause } from '../../shared/base/alarm.ts';
import { DropmeshError, hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits, MiB } from '../../shared/base/limits.ts';
import type { Logger } from '../../shared/base/log.ts';
import { TimeSlice } from '../../shared/base/time-slice.ts';
import { syncFolder } from '../../shared/disk/durable.ts';
import type { WatcherOptions } from '../options.ts';
import { isMarker, markersBehind } from '../scan/runs.ts';
import { isReachedWithoutLinks, Source, sourceChanged } from '../scan/source.ts';
import { isUnchanged, looksAlike, stampAt } from '../scan/stamp.ts';
import { inodesBeingWritten } from '../scan/writers.ts';
import { jobsOf } from '../send/sender.ts';
import { type Uplink, Upload } from '../send/upload.ts';
import type { Drop } from '../state/drop.ts';
import type { Home } from '../state/state-folder.ts';

export interface ReleaseEvents {
  /** The source is about to leave the drop folder. */
  leaving(drop: Drop): void;
  /** There is something new to plan or to report. */
  changed(): void;
}

/** Takes sources with a receipt out of the folder: first a rename, and after the hold and its checks, the unlink. */
export class Releaser {
  /** The drops that wait for their checks. */
  readonly waiting = new Set<Drop>();
  readonly #uplink: Uplink;
  readonly #home: Home;
  readonly #options: WatcherOptions;
  readonly #log: Logger;
  readonly #events: ReleaseEvents;
  readonly #alarm = new Alarm();
  /** For drops that are checked before their hold is over. */
  readonly #holdEnds = new WeakMap<Drop, number>();

  constructor(uplink: Uplink, home: Home, options: WatcherOptions, log: Logger, events: ReleaseEvents) {
    this.#uplink = uplink;
    this.#home = home;
    this.#options = options;
    this.#log = log;
    this.#events = events;
  }

  #isKept(drop: Drop): boolean {
    return this.#options.keep && !drop.moved;
  }

  /** For drops whose record has a receipt. */
  async hold(drops: Drop[]): Promise<void> {
    const { ledger } = this.#uplink;
    for (const drop of drops) {
      if (!this.#isKept(drop)) drop.record.heldAt ??= Date.now();
      drop.busy = true;
      ledger.save(drop);
    }
    // A held source has lost its name, so it moves only once the state has that name and its receipt.
    const mayMove = (await ledger.sync()) && this.#home.usable;
    const [files, markers] = this.#markersLast(drops);
    for (const drop of files) this.#startHold(drop, mayMove);
    const behind = markersBehind(markers, ledger.inFolder.values(), this.#options.marker);
    for (const drop of markers) this.#startHold(drop, mayMove && !behind.has(drop));
  }

  #markersLast(drops: Drop[]): [files: Drop[], markers: Drop[]] {
    const marks = ({ record }: Drop): boolean => isMarker(record.filename, this.#options.marker);
    return [drops.filter((drop) => !marks(drop)), drops.filter(marks)];
  }

  #startHold(drop: Drop, mayMove: boolean): void {
    drop.busy = false;
    if (this.#isKept(drop)) return;
    const touched = drop.moved && !looksAlike(drop.record.stamp, stampAt(this.#uplink.ledger.pathOf(drop)));
    if (!drop.moved && mayMove && !this.#move(drop)) return;
    const heldMs = Math.max(Date.now() - (drop.record.heldAt ?? 0), 0);
    const leftMs = Math.max(this.#options.holdMs - heldMs, 0);
    // A copied or remounted folder changes how a held source looks, but not its bytes. A hash tells which it was.
    if (touched) this.#holdEnds.set(drop, performance.now() + leftMs);
    this.check(drop, touched ? 0 : leftMs);
  }

  /** Has the source's bytes compared with its receipt. */
  check(drop: Drop, afterMs: number): void {
    drop.dueAt = performance.now() + afterMs;
    this.waiting.add(drop);
    this.#alarm.ring();
  }

  /** False if the source is no longer the one that was sent. One that cannot move is held where it is. */
  #move(drop: Drop): boolean {
    const { ledger } = this.#uplink;
    const path = ledger.pathOf(drop);
    try {
      if (!isReachedWithoutLinks(path) || !looksAlike(drop.record.stamp, stampAt(path))) throw sourceChanged();
      renameSync(path, join(this.#home.heldPath, drop.key));
      this.#events.leaving(drop);
      ledger.moved(drop);
    } catch (error) {
      if (!hasCode(error, 'source_changed')) return true;
      ledger.forget(drop);
      return false;
    }
    return true;
  }

  async run(): Promise<void> {
    const { signal } = this.#uplink;
    while (!signal.aborted) {
      const now = performance.now();
      const due: Drop[] = [];
      let next = Number.POSITIVE_INFINITY;
      for (const drop of this.waiting) {
        if (drop.dueAt > now) next = Math.min(next, drop.dueAt);
        else if (due.length < limits.passFiles) due.push(drop);
      }
      if (due.length === 0) await this.#alarm.wait(next, signal);
      else if (this.#home.fault) await pause(limits.probeEveryMs, signal);
      else await this.#release(due);
      // Drops that come due one by one are worth gathering into one request.
      if (due.length < limits.passFiles) await pause(Math.min(this.waiting.size / 50, 250), signal);
    }
  }

  async #release(due: Drop[]): Promise<void> {
    const { ledger } = this.#uplink;
    for (const drop of due) drop.busy = true;
    const [files, markers] = this.#markersLast(due);
    await this.#checkAndUnlink(files);
    const behind = markersBehind(markers, ledger.drops, this.#options.marker);
    const mustWait = (drop: Drop): boolean => behind.has(drop) && !this.#options.keep;
    for (const drop of markers.filter(mustWait))
      ledger.postpone(drop, 'the rest of its folder is released first', 'waiting');
    await this.#checkAndUnlink(markers.filter((drop) => !mustWait(drop)));
    for (const drop of due) drop.busy = false;
    await ledger.sync();
    this.#events.changed();
  }

  async #checkAndUnlink(due: Drop[]): Promise<void> {
    const slice = new TimeSlice();
    const verified: Drop[] = [];
    for (const drop of this.#withoutWriters(due)) {
      try {
        await this.#verify(drop, slice);
        const holdEnds = this.#holdEnds.get(drop) ?? 0;
        if (this.#isKept(drop)) this.waiting.delete(Object.assign(drop, { failures: 0, problem: undefined }));
        else if (holdEnds > performance.now()) drop.dueAt = holdEnds;
        else verified.push(drop);
      } catch (error) {
        this.#uplink.signal.throwIfAborted();
        this.#fail(drop, error);
      }
    }
    for (const job of verified.length > 0 ? jobsOf(verified, this.#uplink) : []) {
      const verdicts = await new Upload(this.#uplink, this.#uplink.nodes.route(job[0]?.record.node), 1).run(job);
      const confirmed = job.filter((drop) => {
        const verdict = verdicts.get(drop);
        // A file that is deleted after its receipt was deleted on purpose.
        if (typeof verdict === 'number' || verdict?.code === 'deleted') return true;
        this.#fail(drop, verdict);
        return false;
      });
      await this.#unlink(this.#withoutWriters(confirmed));
    }
  }

  #withoutWriters(drops: Drop[]): Drop[] {
    const { ledger } = this.#uplink;
    const written = inodesBeingWritten(drops.map((drop) => ledger.pathOf(drop)));
    return drops.filter((drop) => {
      if (!written.has(drop.record.stamp.ino)) return true;
      ledger.postpone(drop, 'open for writing', 'waiting');
      return false;
    });
  }

  /** Throws unless the source's bytes are those of its receipt. Its stamp is then the one under which they were. */
  async #verify(drop: Drop, slice: TimeSlice): Promise<void> {
    const { ledger, signal } = this.#uplink;
    const path = ledger.pathOf(drop);
    const stamp = stampAt(path);
    if (!stamp || stamp.size !== drop.record.receipt?.size) throw sourceChanged();
    if (!drop.moved && !looksAlike(drop.record.stamp, stamp)) throw sourceChanged();
    const hash = createHash('sha256');
    const source = new Source(path, stamp);
    try {
      for (let index = 1; index <= Math.ceil(stamp.size / MiB); index++) {
        if (slice.isOver) await slice.yield(signal);
        hash.update(source.read(index, MiB));
      }
    } finally {
      source.close();
    }
    if (hash.digest('hex') !== drop.record.receipt.sha256) throw sourceChanged();
    drop.record.stamp = stamp;
    if (this.#isKept(drop)) ledger.save(drop);
  }

  async #unlink(drops: Drop[]): Promise<void> {
    if (this.#home.fault) return;
    const { ledger } = this.#uplink;
    const gone = drops.filter((drop) => {
      const path = ledger.pathOf(drop);
      try {
        // The receipt took a while. Nothing may come between this look and the unlink.
        if (!isReachedWithoutLinks(path) || !isUnchanged(drop.record.stamp, stampAt(path))) {
          ledger.postpone(drop, 'it changed during its checks', 'waiting');
          return false;
        }
        unlinkSync(path);
        if (!drop.moved) this.#events.leaving(drop);
        return true;
      } catch (error) {
        ledger.postpone(drop, `it is stored, but cannot be removed: ${messageOf(error)}`);
        // Each try reads the whole file, and the cause is seldom gone a moment later.
        drop.dueAt += drop.failures * this.#options.rescanMs;
        return false;
      }
    });
    // Else a power cut could bring a held source back after the state has forgotten its name.
    if (gone.some((drop) => drop.moved)) await syncFolder(this.#home.heldPath);
    for (const drop of gone) {
      this.waiting.delete(drop);
      ledger.forget(drop);
    }
  }

  #fail(drop: Drop, error: unknown): void {
    const { ledger } = this.#uplink;
    if (this.#home.fault) return;
    if (!(error instanceof DropmeshError) || !hasCode(error, 'source_changed', 'conflict')) {
      ledger.postpone(drop, messageOf(error));
      return;
    }
    this.waiting.delete(drop);
    const stamp = drop.moved && stampAt(ledger.pathOf(drop));
    if (stamp) {
      this.#log.warn(
        { filename: drop.record.filename },
        'the held original differs from its receipt, and is sent again',
      );
      ledger.restart(drop, stamp);
      drop.dueAt = performance.now() + this.#options.settleMs;
    } else ledger.forget(drop);
  }
}
