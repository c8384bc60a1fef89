import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { limits } from '../../shared/base/limits.ts';
import type { Logger } from '../../shared/base/log.ts';
import { integer } from '../../shared/base/values.ts';
import { FileHead, Index } from '../../shared/protocol/file.ts';
import { Starts } from '../../shared/protocol/uploads-service.ts';
import type { WatcherOptions } from '../context.ts';
import { removeEmptied } from '../release/remove-source.ts';
import { type Stamp, stampAt } from '../scan/source.ts';
import { Drop, DropRecord, identityOf, totalOf } from './drop.ts';
import { Journal } from './journal.ts';
import { OpenRuns } from './open-runs.ts';
import { isRemnant } from './remnant.ts';
import type { StateFolder } from './state-folder.ts';

// A damaged value counts as none, or no file could ever be sent again.
const Newest = v.fallback(integer(0, Date.UTC(9000, 0)), 0);
const Majority = v.fallback(integer(1, limits.copies), 1);

/** Every drop that the watcher is responsible for, and what it must remember beside them. */
export class WatcherState {
  readonly drops = new Set<Drop>();
  /** The drops whose source is still in the folder, by filename. */
  readonly inFolder = new Map<string, Drop>();
  /** Unfinished uploads that will never be finished, by id. */
  readonly withdrawals = new Map<string, FileHead>();
  readonly runs: OpenRuns;
  readonly #journal: Journal;
  readonly #stateFolder: StateFolder;
  readonly #options: WatcherOptions;
  readonly #log: Logger;
  /** The names that have used the newest timestamp; null if a previous run used it. */
  #namesAtNewest: Set<string> | null = null;

  constructor(stateFolder: StateFolder, options: WatcherOptions, log: Logger) {
    this.#stateFolder = stateFolder;
    this.#options = options;
    this.#log = log;
    this.#journal = new Journal(stateFolder, log);
    this.runs = new OpenRuns(this.#journal);
    const held = new Set(existsSync(stateFolder.heldPath) ? readdirSync(stateFolder.heldPath) : []);
    for (const [name, value] of this.#journal.values) {
      const [kind, key = ''] = name.split(':');
      if (kind === 'withdraw' && v.is(FileHead, value)) this.withdrawals.set(key, { ...value, bare: false });
      if (kind !== 'drop' || !v.is(DropRecord, value) || !v.is(Index, totalOf(value))) continue;
      const drop = this.#add(new Drop(key, value, { moved: held.delete(key), inherited: true }));
      if (value.bare !== (options.protocol === 'hex')) this.restart(drop, value.stamp, false);
    }
    for (const drop of this.drops) this.#checkLength(drop);
    for (const key of held) {
      const stamp = stampAt(join(stateFolder.heldPath, key));
      if (!stamp) continue;
      log.warn(`the state does not know the held file ${key}; it is sent as recovered/${key}`);
      this.#add(new Drop(key, this.#recordFor(`recovered/${key}`, stamp), { moved: true }));
    }
  }

  /** Deals with a source that a power cut has shortened, before a scan can mistake it for a new file. */
  #checkLength(drop: Drop): void {
    const path = this.pathOf(drop);
    try {
      const stamp = stampAt(path);
      if (!stamp || stamp.size >= drop.record.stamp.size || !isRemnant(drop, path, stamp)) return;
      if (stamp.size === 0 && removeEmptied(drop, path, this.#options, this.#log)) this.forget(drop);
      else this.restart(drop, stamp);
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

  #add(drop: Drop): Drop {
    const { moved, record } = drop;
    const superseded = !moved && this.inFolder.get(record.filename);
    if (superseded) this.forget(superseded);
    this.drops.add(drop);
    if (!moved) this.inFolder.set(record.filename, drop);
    return drop;
  }

  add(filename: string, stamp: Stamp): Drop {
    // Node builds a UUID from twenty strings, which stay in memory, 450 bytes a drop, until something reads it whole.
    return this.#add(new Drop(randomUUID().toLowerCase(), this.#recordFor(filename, stamp)));
  }

  pathOf({ moved, key, record }: Drop): string {
    return moved ? join(this.#stateFolder.heldPath, key) : join(this.#stateFolder.root, record.filename);
  }

  /** Names the file, with a timestamp that no earlier drop of its name has had, whatever the clock does. */
  begin(drop: Drop): void {
    const { filename } = drop.record;
    const newest = v.parse(Newest, this.#journal.values.get('newest'));
    const timestamp = Math.max(Date.now(), newest + (this.#namesAtNewest?.has(filename) === false ? 0 : 1));
    if (timestamp > newest) this.#namesAtNewest = new Set();
    this.#namesAtNewest?.add(filename);
    this.#journal.set('newest', timestamp);
    drop.begin(timestamp);
    this.save(drop);
  }

  save(drop: Drop): void {
    this.#journal.set(`drop:${drop.key}`, drop.record);
  }

  sync(): Promise<boolean> {
    return this.#journal.sync();
  }

  syncOrGiveUp(signal: AbortSignal): Promise<void> {
    return this.#journal.syncOrGiveUp(signal);
  }

  get durable(): boolean {
    return this.#journal.durable;
  }

  move(drop: Drop): void {
    drop.move();
    this.inFolder.delete(drop.record.filename);
  }

  #withdrawIfUnfinished({ stage, record }: Drop): void {
    if (stage !== 'sending' || record.bare) return;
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
    if (differs && isRemnant(drop, this.pathOf(drop), stamp)) {
      record.timestamp = drop.record.timestamp - 1;
      this.#log.warn(
        { filename: record.filename },
        'the original has lost bytes, as in a power cut; the rest is sent as an older version',
      );
    }
    drop.restart(record);
    // Saved with the withdrawal, or a restart would resume the file that was withdrawn.
    this.save(drop);
  }

  forget(drop: Drop): void {
    this.#withdrawIfUnfinished(drop);
    drop.forget();
    this.drops.delete(drop);
    if (this.inFolder.get(drop.record.filename) === drop) this.inFolder.delete(drop.record.filename);
    this.#journal.delete(`drop:${drop.key}`);
  }

  /** The largest majority that a node has ever worked out. A mesh that seems to have shrunk does not lower it. */
  get majority(): number {
    return v.parse(Majority, this.#journal.values.get('majority'));
  }

  set majority(copies: number) {
    if (copies > this.majority) this.#journal.set('majority', copies);
  }
}
