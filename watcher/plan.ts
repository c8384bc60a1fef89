import { join } from 'node:path';
import { groupBy } from '../shared/base/arrays.ts';
import { limits } from '../shared/base/limits.ts';
import type { WatcherOptions } from './options.ts';
import type { KeptCheck } from './release/kept.ts';
import type { Releaser } from './release/releaser.ts';
import type { Inventory, Sighting } from './scan/inventory.ts';
import { isMarker, runOf } from './scan/runs.ts';
import { isUnchanged, looksAlike, stampAt } from './scan/stamp.ts';
import { inodesBeingWritten } from './scan/writers.ts';
import type { Drop } from './state/drop.ts';
import type { Ledger } from './state/state.ts';

export interface Scene {
  root: string;
  options: WatcherOptions;
  inventory: Inventory;
  ledger: Ledger;
  releaser: Releaser;
  kept: KeptCheck;
}

const writerPollMs = 500;

/** One round of decisions: compares what is in the folder with the ledger, and says what to do next. */
export class Plan {
  readonly send: Drop[] = [];
  readonly hold: Drop[] = [];
  /** When something that is waiting will be due, on the monotonic clock. */
  wakeAt = Number.POSITIVE_INFINITY;
  wantsScan = false;
  /** Whether more will happen without anyone's help, which is what --once waits for. */
  unfinished = false;
  readonly #scene: Scene;
  readonly #now = performance.now();
  readonly #durable: boolean;
  readonly #retries: Drop[] = [];
  #unsafeByRun: Map<string, Set<string>> | undefined;

  constructor(scene: Scene) {
    this.#scene = scene;
    const { ledger, inventory } = scene;
    this.#durable = ledger.durable;
    for (const drop of ledger.drops) {
      if (drop.busy) this.unfinished = true;
      else this.#review(drop);
    }
    // Only now is it known what is unsafe, and a marker's run may have grown since its first attempt.
    for (const drop of this.#retries) {
      const { filename } = drop.record;
      const sighting =
        !drop.moved &&
        !drop.record.receipt &&
        isMarker(filename, scene.options.marker) &&
        inventory.files.get(filename);
      if (!sighting || this.#isCleared(filename, sighting)) this.send.push(drop);
      else if (sighting.reason) drop.problem = { state: 'waiting', reason: sighting.reason };
    }
    const settled = [...inventory.files].filter(([filename, sighting]) => {
      return (
        !ledger.inFolder.has(filename) && this.#isSettled(filename, sighting) && this.#isCleared(filename, sighting)
      );
    });
    const written = inodesBeingWritten(settled.map(([filename]) => join(scene.root, filename)));
    for (const [filename, sighting] of settled) {
      sighting.reason = written.has(sighting.stamp.ino) ? 'open for writing' : undefined;
      if (sighting.reason) this.wakeAt = Math.min(this.wakeAt, this.#now + writerPollMs);
      else this.send.push(ledger.add(filename, sighting.stamp));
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
    return this.#scene.options.once && attempts >= limits.onceAttempts;
  }

  #review(drop: Drop): void {
    const { ledger, inventory, releaser, options } = this.#scene;
    const { filename, stamp, receipt } = drop.record;
    if (releaser.waiting.has(drop) && (drop.moved || looksAlike(stamp, inventory.files.get(filename)?.stamp))) {
      // A hold that is not saved cannot be left to a later run.
      if ((drop.dueAt <= this.#now || !this.#durable) && drop.failures === 0) this.unfinished = true;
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
      releaser.waiting.delete(drop);
      ledger.forget(drop);
    } else if (!receipt) this.#retry(drop);
    // Its receipt may be years old, and the file deleted from the mesh since: the source is then the only copy.
    else if (!options.keep && !drop.confirmed) this.#retry(drop);
    else if (!options.keep) this.hold.push(drop);
    else if (!isUnchanged(stamp, seen) && !isUnchanged(stamp, inventory.refresh(filename)?.stamp)) {
      releaser.check(drop, 0);
      this.unfinished = true;
    }
  }

  #retry(drop: Drop): void {
    if (drop.dueAt === Number.POSITIVE_INFINITY || this.#givenUp(drop.failures)) return;
    if (this.#isDue(drop.dueAt)) this.#retries.push(drop);
  }

  /** A held source that is being sent again settles where it is. */
  #retryHeld(drop: Drop): void {
    const { ledger, options } = this.#scene;
    const stamp = stampAt(ledger.pathOf(drop));
    if (!stamp) {
      ledger.forget(drop);
      return;
    }
    if (!isUnchanged(drop.record.stamp, stamp)) {
      ledger.restart(drop, stamp);
      drop.failures++;
      drop.dueAt = this.#now + options.settleMs;
    }
    this.#retry(drop);
  }

  #isSettled(filename: string, sighting: Sighting): boolean {
    const { options, inventory } = this.#scene;
    if (this.#givenUp(sighting.changes)) return false;
    // Many programs create a file long before they fill it.
    const settledAt = sighting.since + options.settleMs * (sighting.stamp.size === 0 ? 5 : 1);
    if (!this.#isDue(settledAt)) return false;
    if (sighting.seenAt >= settledAt && sighting.reason === undefined) return true;
    const current = inventory.refresh(filename);
    if (current && current !== sighting) this.#isDue(this.#now + 1);
    return current === sighting;
  }

  /** The rules of --marker: a run waits for its marker, and the marker for its run. */
  #isCleared(filename: string, sighting: Sighting): boolean {
    const { options, inventory } = this.#scene;
    const run = runOf(filename);
    if (options.marker === undefined || run === undefined) return true;
    const marker = `${run}/${options.marker}`;
    if (filename !== marker) {
      if (inventory.files.has(marker)) return true;
      sighting.reason = `its folder has no ${options.marker} yet`;
      return false;
    }
    // The scan that found the marker may have passed the rest of the run before its last file was there.
    if ((inventory.scannedAt ?? 0) <= sighting.since) {
      this.wantsScan = this.unfinished = true;
      return false;
    }
    if ((this.#unsafeRuns().get(run)?.size ?? 0) <= 1) return true;
    sighting.reason = 'the rest of its folder is not safe yet';
    return false;
  }

  #unsafeRuns(): Map<string, Set<string>> {
    if (this.#unsafeByRun) return this.#unsafeByRun;
    const { ledger, inventory } = this.#scene;
    const unsafe = [
      ...inventory.skipped.keys(),
      ...[...inventory.files.keys()].filter((filename) => !ledger.inFolder.has(filename)),
      ...[...ledger.drops].filter((drop) => !drop.record.receipt || drop.busy).map((drop) => drop.record.filename),
    ];
    this.#unsafeByRun = new Map(
      [...groupBy(unsafe, (filename) => runOf(filename) ?? '')].map(([run, names]) => [run, new Set(names)]),
    );
    return this.#unsafeByRun;
  }
}
