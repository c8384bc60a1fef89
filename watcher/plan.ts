import { join } from 'node:path';
import { limits } from '../shared/base/limits.ts';
import type { Context } from './context.ts';
import type { Releaser } from './release/releaser.ts';
import type { SeenFile } from './scan/inventory.ts';
import type { Markers, Survey } from './scan/markers.ts';
import { isUnchanged, looksAlike, stampAt } from './scan/source.ts';
import { inUse, inUseReason, isUseBrief } from './scan/writers.ts';
import type { Drop } from './state/drop.ts';

const writerPollMs = 500;

/** One round of decisions: compares what is in the folder with the state, and says what to do next. */
export class Plan {
  readonly send: Drop[] = [];
  readonly hold: Drop[] = [];
  /** When something that is waiting will be due, on the monotonic clock. */
  wakeAt = Number.POSITIVE_INFINITY;
  wantsScan = false;
  /** Whether more will happen without anyone's help, which is what --once waits for. */
  unfinished = false;
  readonly #context: Context;
  readonly #releaser: Releaser;
  readonly #now = performance.now();
  readonly #durable: boolean;
  readonly #retries: Drop[] = [];
  #survey: Survey | undefined;
  #obstacles: Map<string | undefined, string> | undefined;

  constructor(context: Context, releaser: Releaser) {
    this.#context = context;
    this.#releaser = releaser;
    const { state, stateFolder, inventory, options } = context;
    this.#durable = state.durable;
    for (const drop of state.drops) {
      if (drop.busy) this.unfinished = true;
      else this.#review(drop);
    }
    // A marker's run may have grown since its first attempt, so it is checked again, now that all drops are reviewed.
    for (const drop of this.#retries) {
      const { filename } = drop.record;
      const isUnsentMarker = !drop.moved && !drop.record.receipt && options.markers?.isMarker(filename);
      const file = isUnsentMarker && inventory.files.get(filename);
      if (!file || this.#isCleared(filename, file)) this.send.push(drop);
      else if (file.reason) drop.note({ problem: { state: 'waiting', reason: file.reason } });
    }
    const settled = [...inventory.files].filter(
      ([filename, file]) =>
        !state.inFolder.has(filename) && this.#isSettled(filename, file) && this.#isCleared(filename, file),
    );
    const written = inUse(
      settled,
      ([filename]) => join(stateFolder.root, filename),
      ([, file]) => file.stamp.ino,
    );
    for (const entry of settled) {
      const [filename, file] = entry;
      file.reason = written.has(entry) ? inUseReason : undefined;
      if (file.reason && isUseBrief && this.#now < file.since + options.settleMs + limits.sharingMs)
        this.unfinished = true;
      if (file.reason) this.wakeAt = Math.min(this.wakeAt, this.#now + writerPollMs);
      else this.send.push(state.add(filename, file.stamp));
    }
    if (this.send.length + this.hold.length > 0) this.unfinished = true;
  }

  #isDue(at: number): boolean {
    if (at <= this.#now) return true;
    this.wakeAt = Math.min(this.wakeAt, at);
    this.unfinished = true;
    return false;
  }

  #givenUp(attempts: number): boolean {
    return this.#context.options.once && attempts >= limits.onceAttempts;
  }

  #review(drop: Drop): void {
    const { state, inventory, options } = this.#context;
    const { filename, stamp, receipt } = drop.record;
    if (this.#releaser.waiting.has(drop) && (drop.moved || looksAlike(stamp, inventory.files.get(filename)?.stamp))) {
      // A hold that is not saved cannot be left to a later run.
      if ((drop.dueAt <= this.#now || !this.#durable) && drop.failures === 0) this.unfinished = true;
      if (isUseBrief && drop.problem?.reason === inUseReason && drop.failures <= limits.onceAttempts)
        this.unfinished = true;
      return;
    }
    if (drop.moved) {
      if (receipt) this.hold.push(drop);
      else this.#retryHeld(drop);
      return;
    }
    const seen = inventory.files.get(filename)?.stamp;
    if (!seen && inventory.isObscured(filename)) return;
    if (!(receipt ? looksAlike(stamp, seen) : isUnchanged(stamp, seen))) {
      this.#releaser.waiting.delete(drop);
      state.forget(drop);
    } else if (!receipt) this.#retry(drop);
    // Its receipt may be years old, and the file deleted from the mesh since: the source is then the only copy.
    else if (!options.keep && !drop.confirmed) this.#retry(drop);
    else if (!options.keep) this.hold.push(drop);
    else if (!isUnchanged(stamp, seen) && !isUnchanged(stamp, inventory.refresh(filename)?.stamp)) {
      this.#releaser.check(drop, 0);
      this.unfinished = true;
    }
  }

  #retry(drop: Drop): void {
    if (drop.dueAt === Number.POSITIVE_INFINITY || this.#givenUp(drop.failures)) return;
    if (this.#isDue(drop.dueAt)) this.#retries.push(drop);
  }

  /** A held source that is being sent again settles where it is. */
  #retryHeld(drop: Drop): void {
    const { state, options } = this.#context;
    const stamp = stampAt(state.pathOf(drop));
    if (!stamp) {
      state.forget(drop);
      return;
    }
    if (!isUnchanged(drop.record.stamp, stamp)) {
      state.restart(drop, stamp);
      drop.note({ failures: drop.failures + 1, dueAt: this.#now + options.settleMs });
    }
    this.#retry(drop);
  }

  #isSettled(filename: string, file: SeenFile): boolean {
    const { options, inventory } = this.#context;
    if (this.#givenUp(file.changes)) return false;
    // Many programs create a file long before they fill it.
    const settledAt = file.since + options.settleMs * (file.stamp.size === 0 ? 5 : 1);
    if (!this.#isDue(settledAt)) return false;
    if (file.seenAt >= settledAt && file.reason === undefined) return true;
    const current = inventory.refresh(filename);
    if (current && current !== file) this.#isDue(this.#now + 1);
    return current === file;
  }

  /** The rules of --marker: a run waits for its marker, and the marker for its run. */
  #isCleared(filename: string, file: SeenFile): boolean {
    const { options, inventory } = this.#context;
    const { markers } = options;
    const run = markers?.runOf(filename);
    if (!markers || run === undefined) return true;
    if (!markers.isMarker(filename)) {
      this.#survey ??= markers.survey(inventory.files.keys());
      if (this.#survey.marked.has(run)) return true;
      file.reason = this.#survey.misplaced.get(run) ?? `its folder has no ${markers.label} yet`;
      return false;
    }
    // The scan that found the marker may have listed the rest of the run before its last file was there.
    if ((inventory.scannedAt ?? 0) <= file.since) {
      this.wantsScan = this.unfinished = true;
      return false;
    }
    this.#obstacles ??= this.#findObstacles(markers);
    const obstacle = this.#obstacles.get(run);
    if (obstacle) file.reason = `the rest of its folder is not safe yet: ${obstacle}`;
    return !obstacle;
  }

  /** For each run, one entry that keeps its markers back. One that needs somebody's help goes first. */
  #findObstacles(markers: Markers): Map<string | undefined, string> {
    const { state, inventory } = this.#context;
    const obstacles = new Map<string | undefined, string>();
    const note = (filename: string, reason?: string): void => {
      const run = markers.runOf(filename);
      if (!obstacles.has(run)) obstacles.set(run, reason ? `${filename} (${reason})` : filename);
    };
    for (const [filename, reason] of inventory.skipped) note(filename, reason);
    for (const { record, busy, problem } of state.drops)
      if ((!record.receipt || busy) && !markers.isMarker(record.filename)) note(record.filename, problem?.reason);
    for (const [filename, { reason }] of inventory.files)
      if (!state.inFolder.has(filename) && !markers.isMarker(filename)) note(filename, reason);
    return obstacles;
  }
}
