import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { Alarm, pause, TimeSlice } from '../../shared/base/time.ts';
import { whenFree } from '../../shared/disk/sharing.ts';
import type { Context } from '../context.ts';
import { changeLink, isReachedWithoutLinks, looksAlike, sourceChanged, stampAt } from '../scan/source.ts';
import { jobsOf } from '../send/sender.ts';
import { Upload } from '../send/upload.ts';
import type { Drop } from '../state/drop.ts';
import { markersBehind, markersLast } from './order.ts';
import { removeSources } from './remove-source.ts';
import { verifyBytes, withoutWriters } from './verify.ts';

/** Saves the drops' receipts, moves their sources into `held/`, and has them released when the hold is over. */
export async function hold(context: Context, releaser: Releaser, drops: Drop[]): Promise<void> {
  const { state, stateFolder, options } = context;
  const checked = new Set<string>();
  const start = async (drop: Drop, mayMove: boolean): Promise<void> => {
    const touched = drop.moved && !looksAlike(drop.record.stamp, stampAt(state.pathOf(drop)));
    const goesOn = !drop.isKept(options) && (drop.moved || !mayMove || (await move(context, drop, checked)));
    drop.note({ busy: false });
    if (!goesOn) return;
    const heldMs = Math.max(Date.now() - (drop.record.heldAt ?? 0), 0);
    const leftMs = Math.max(options.holdMs - heldMs, 0);
    // A copied or remounted folder changes how a held source looks, but not its bytes. A hash tells which it was.
    if (touched) drop.note({ holdEndsAt: performance.now() + leftMs });
    releaser.check(drop, touched ? 0 : leftMs);
  };
  for (const drop of drops) {
    if (!drop.isKept(options)) drop.hold();
    drop.note({ busy: true });
    state.save(drop);
  }
  // A held source has lost its name, so it moves only once the state has that name and its receipt.
  const mayMove = (await state.sync()) && stateFolder.usable;
  const [files, markers] = markersLast(drops, options.markers);
  await Promise.all(files.map((drop) => start(drop, mayMove)));
  const behind = markersBehind(markers, state.inFolder.values(), options.markers);
  await Promise.all(markers.map((drop) => start(drop, mayMove && !behind.has(drop))));
}

/** False if the source is no longer the one that was sent. One that cannot move waits out its hold where it is. */
async function move({ state, stateFolder, onTaken }: Context, drop: Drop, checked: Set<string>): Promise<boolean> {
  const path = state.pathOf(drop);
  drop.assertMay('move');
  try {
    await whenFree(() => {
      if (!isReachedWithoutLinks(path, checked) || !looksAlike(drop.record.stamp, stampAt(path))) throw sourceChanged();
      changeLink(path, () => renameSync(path, join(stateFolder.heldPath, drop.key)));
      onTaken(drop.record.filename);
      state.move(drop);
    });
  } catch (error) {
    if (!hasCode(error, 'source_changed')) return true;
    state.forget(drop);
    return false;
  }
  return true;
}

/** Ends each hold: verifies the source, gets a fresh receipt, and only then has the source removed. */
export class Releaser {
  /** The drops that wait for their checks. */
  readonly waiting = new Set<Drop>();
  readonly #context: Context;
  readonly #onChange: () => void;
  readonly #alarm = new Alarm();

  constructor(context: Context, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
  }

  /** Has the source's bytes compared with its receipt. */
  check(drop: Drop, afterMs: number): void {
    drop.note({ dueAt: performance.now() + afterMs });
    this.waiting.add(drop);
    this.#alarm.ring();
  }

  /** Releases the drops that are due, or waits for the next. */
  async round(): Promise<void> {
    const { signal, stateFolder } = this.#context;
    const now = performance.now();
    const due: Drop[] = [];
    let next = Number.POSITIVE_INFINITY;
    for (const drop of this.waiting) {
      if (drop.dueAt > now) next = Math.min(next, drop.dueAt);
      else if (due.length < limits.passFiles) due.push(drop);
    }
    if (due.length === 0) await this.#alarm.wait(next, signal);
    else if (stateFolder.fault) await pause(limits.probeEveryMs, signal);
    else await this.#release(due);
    // Drops that come due one by one are worth gathering into one request.
    if (due.length < limits.passFiles) await pause(Math.min(this.waiting.size / 50, 250), signal);
  }

  async #release(due: Drop[]): Promise<void> {
    const { state, options } = this.#context;
    for (const drop of due) drop.note({ busy: true });
    const [files, markers] = markersLast(due, options.markers);
    await this.#checkAndRemove(files);
    const behind = markersBehind(options.keep ? [] : markers, state.drops, options.markers);
    for (const drop of behind) drop.postpone('waiting', 'the rest of its folder is released first');
    await this.#checkAndRemove(markers.filter((drop) => !behind.has(drop)));
    for (const drop of due) drop.note({ busy: false });
    await state.sync();
    this.#onChange();
  }

  async #checkAndRemove(due: Drop[]): Promise<void> {
    const context = this.#context;
    const slice = new TimeSlice();
    const verified: Drop[] = [];
    for (const drop of withoutWriters(context, due)) {
      try {
        await verifyBytes(context, drop, slice);
        if (drop.isKept(context.options)) {
          context.state.save(drop);
          drop.note({ failures: 0, problem: undefined });
          this.waiting.delete(drop);
        } else if (drop.holdEndsAt > performance.now()) drop.note({ dueAt: drop.holdEndsAt });
        else verified.push(drop);
      } catch (error) {
        context.signal.throwIfAborted();
        this.#fail(drop, error);
      }
    }
    for (const job of jobsOf(verified, context.window)) {
      const results = await new Upload(context, 1, job[0]?.record.node).run(job);
      const confirmed = job.filter((drop) => {
        const result = results.get(drop);
        // A file that is deleted after its receipt was deleted on purpose.
        if (typeof result === 'number' || result?.code === 'deleted') return true;
        this.#fail(drop, result);
        return false;
      });
      for (const drop of await removeSources(context, withoutWriters(context, confirmed))) this.waiting.delete(drop);
    }
  }

  #fail(drop: Drop, error: unknown): void {
    const { state, stateFolder, options, log } = this.#context;
    if (stateFolder.fault) return;
    if (!hasCode(error, 'source_changed', 'conflict')) {
      drop.postpone('stuck', messageOf(error));
      return;
    }
    this.waiting.delete(drop);
    const stamp = drop.moved && stampAt(state.pathOf(drop));
    if (stamp) {
      log.warn({ filename: drop.record.filename }, 'the held original differs from its receipt, and is sent again');
      state.restart(drop, stamp);
      drop.note({ dueAt: performance.now() + options.settleMs });
    } else state.forget(drop);
  }
}
