import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { backoffMs } from '../../shared/base/backoff.ts';
import { limits } from '../../shared/base/limits.ts';
import type { Logger } from '../../shared/base/log.ts';
import { FileHead } from '../../shared/protocol/file.ts';
import type { Problem } from '../../shared/protocol/uploads-service.ts';
import { Starts } from '../../shared/protocol/uploads-service.ts';
import type { WatcherOptions } from '../options.ts';
import { isReachedWithoutLinks } from '../scan/source.ts';
import { type Stamp, stampAt } from '../scan/stamp.ts';
import { type Drop, DropRecord, identityOf } from './drop.ts';
import { Journal } from './journal.ts';
import { isRemnant } from './remnant.ts';
import type { Home } from './state-folder.ts';

/** Every drop that the watcher is responsible for, and what it must remember beside them. */
export class Ledger {
  readonly drops = new Set<Drop>();
  /** The drops whose source is still in the folder, by filename. */
  readonly inFolder = new Map<string, Drop>();
  /** Unfinished uploads that will never be finished, by id. */
  readonly withdrawals = new Map<string, FileHead>();
  readonly #journal: Journal;
  readonly #home: Home;
  readonly #options: WatcherOptions;
  readonly #log: Logger;
  /** The names that have used the newest timestamp; null if a previous run used it. */
  #namesAtNewest: Set<string> | null = null;

  constructor(home: Home, options: WatcherOptions, log: Logger) {
    this.#home = home;
    this.#options = options;
    this.#log = log;
    this.#journal = new Journal(home, log);
    const held = new Set(existsSync(home.heldPath) ? readdirSync(home.heldPath) : []);
    for (const [name, value] of this.#journal.values) {
      const [kind, key = ''] = name.split(':');
      if (kind === 'withdraw' && v.is(FileHead, value)) this.withdrawals.set(key, { ...value, bare: false });
      if (kind !== 'drop' || !v.is(DropRecord, value)) continue;
      const drop = this.#add(key, value, held.delete(key));
      drop.begun = value.timestamp > 0;
      drop.manifest = value.receipt;
      drop.inherited = true;
      if (value.bare !== (options.protocol === 'hex')) this.restart(drop, value.stamp, false);
    }
    for (const drop of this.drops) this.#checkLength(drop);
    for (const key of held) {
      const stamp = stampAt(join(home.heldPath, key));
      if (!stamp) continue;
      log.warn(`the state does not know the held file ${key}; it is sent as recovered/${key}`);
      this.#add(key, this.#recordFor(`recovered/${key}`, stamp), true);
    }
  }

  /** Before any scan takes a source that a power cut has shortened for a new file. */
  #checkLength(drop: Drop): void {
    const path = this.pathOf(drop);
    try {
      const stamp = stampAt(path);
      if (!stamp || stamp.size >= drop.record.stamp.size || !isRemnant(drop, path, stamp)) return;
      const isLeaving = drop.record.receipt && (drop.moved || !this.#options.keep);
      if (stamp.size > 0 || !isLeaving || !isReachedWithoutLinks(path)) {
        this.restart(drop, stamp);
        return;
      }
      unlinkSync(path);
      this.#log.warn(
        { filename: drop.record.filename },
        'the original came back empty, as after a power cut; it was stored before',
      );
      this.forget(drop);
    } catch {
      // The scan says why it cannot be looked at. One that cannot be removed is sent as it is.
    }
  }

  /** Notes how far this start has reported, and returns the earlier starts. */
  noteReport(startId: string, revision: number): Starts {
    const saved = (key: string): Starts => v.parse(v.fallback(Starts, []), this.#journal.values.get(key));
    const [last] = saved('start');
    if (last && last[0] !== startId)
      this.#journal.set('starts', [last, ...saved('starts')].slice(0, limits.rememberedStarts));
    if (last?.[0] !== startId || last[1] !== revision) this.#journal.set('start', [[startId, revision]]);
    return saved('starts');
  }

  #recordFor(filename: string, stamp: Stamp): DropRecord {
    const { producer, fragmentSize, protocol } = this.#options;
    return { producer, filename, timestamp: 0, fragmentSize, bare: protocol === 'hex', stamp };
  }

  #add(key: string, record: DropRecord, moved: boolean): Drop {
    const drop: Drop = { key, record, moved, begun: false, busy: false, failures: 0, dueAt: 0 };
    const superseded = !moved && this.inFolder.get(record.filename);
    if (superseded) this.forget(superseded);
    this.drops.add(drop);
    if (!moved) this.inFolder.set(record.filename, drop);
    return drop;
  }

  add(filename: string, stamp: Stamp): Drop {
    return this.#add(randomUUID(), this.#recordFor(filename, stamp), false);
  }

  pathOf({ moved, key, record }: Drop): string {
    return moved ? join(this.#home.heldPath, key) : join(this.#home.root, record.filename);
  }

  /** Names the file, with a timestamp that no earlier drop of its name has had, whatever the clock does. */
  begin(drop: Drop): void {
    const { filename } = drop.record;
    const newest = Number(this.#journal.values.get('newest') ?? 0);
    const timestamp = Math.max(Date.now(), newest + (this.#namesAtNewest?.has(filename) === false ? 0 : 1));
    if (timestamp > newest) this.#namesAtNewest = new Set();
    this.#namesAtNewest?.add(filename);
    this.#journal.set('newest', timestamp);
    drop.record.timestamp = timestamp;
    drop.begun = true;
    this.save(drop);
  }

  save(drop: Drop): void {
    this.#journal.set(`drop:${drop.key}`, drop.record);
  }

  sync(): Promise<boolean> {
    return this.#journal.sync();
  }

  get durable(): boolean {
    return this.#journal.durable;
  }

  moved(drop: Drop): void {
    drop.moved = true;
    this.inFolder.delete(drop.record.filename);
  }

  postpone(drop: Drop, reason: string, state: Problem['state'] = 'stuck'): void {
    drop.problem = { state, reason };
    drop.dueAt = performance.now() + backoffMs(++drop.failures);
  }

  #withdrawIfUnfinished({ begun, record }: Drop): void {
    if (!begun || record.receipt || record.bare) return;
    const { id, head } = identityOf(record);
    this.withdrawals.set(id, head);
    this.#journal.set(`withdraw:${id}`, head);
  }

  withdrawn(id: string): void {
    this.withdrawals.delete(id);
    this.#journal.delete(`withdraw:${id}`);
  }

  /** The source becomes a new file of the same name: the next version, or if it is a remnant, the one before. */
  restart(drop: Drop, stamp: Stamp, differs = true): void {
    this.#withdrawIfUnfinished(drop);
    const record = this.#recordFor(drop.record.filename, stamp);
    const remnant = differs && isRemnant(drop, this.pathOf(drop), stamp);
    if (remnant) {
      record.timestamp = drop.record.timestamp - 1;
      this.#log.warn(
        { filename: record.filename },
        'the original has lost bytes, as in a power cut; the rest is sent as an older version',
      );
    }
    const fresh = { reading: undefined, manifest: undefined, problem: undefined, doubt: undefined };
    Object.assign(drop, { record, begun: remnant, inherited: remnant, ...fresh });
    // Saved with the withdrawal, or a restart would resume the file that was withdrawn.
    this.save(drop);
  }

  forget(drop: Drop): void {
    this.#withdrawIfUnfinished(drop);
    this.drops.delete(drop);
    if (this.inFolder.get(drop.record.filename) === drop) this.inFolder.delete(drop.record.filename);
    this.#journal.delete(`drop:${drop.key}`);
  }

  /** The largest majority that a node has ever worked out. A mesh that seems to have shrunk does not lower it. */
  get majority(): number {
    return Number(this.#journal.values.get('majority') ?? 1);
  }

  set majority(copies: number) {
    if (copies > this.majority) this.#journal.set('majority', copies);
  }
}
