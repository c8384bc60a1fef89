import * as v from 'valibot';
import { backoffMs } from '../../shared/base/time.ts';
import { Cutter, countFragments } from '../../shared/protocol/cutter.ts';
import { ByteCount, FileKey, fileId, Index, Manifest } from '../../shared/protocol/file.ts';
import type { Part } from '../../shared/protocol/fragment.ts';
import type { Problem } from '../../shared/protocol/uploads-service.ts';
import { Stamp } from '../scan/source.ts';

/**
 * What survives a crash. It is saved before the first fragment leaves, so a restart continues the same file.
 * Its timestamp is 0 until sending begins.
 */
export const DropRecord = v.object({
  ...FileKey.entries,
  fragmentSize: Index,
  bare: v.boolean(),
  stamp: Stamp,
  node: v.optional(v.string()),
  /** Hex protocol only, where a node cannot say what it lacks: the fragments up to here got their OK. */
  sent: v.optional(ByteCount),
  /** The manifest that a receipt confirmed, and when the hold began, by the wall clock. */
  receipt: v.optional(Manifest),
  heldAt: v.optional(v.number()),
});
export type DropRecord = v.InferOutput<typeof DropRecord>;

/**
 * - found: the source has settled, and no byte of it has left.
 * - sending: it has its timestamp, so a node may have a part of it.
 * - stored: it has a receipt, and is in the drop folder. With --keep, or if it cannot be moved, it stays there.
 * - held: it has a receipt, and is in `held/`.
 * - gone: the watcher has forgotten it.
 */
export type Stage = 'found' | 'sending' | 'stored' | 'held' | 'gone';

/** The stages from which each step may be taken. */
const steps = {
  begin: ['found'],
  confirm: ['sending', 'stored', 'held'],
  hold: ['stored', 'held'],
  move: ['stored'],
  verify: ['stored', 'held'],
  remove: ['stored', 'held'],
  restart: ['found', 'sending', 'stored', 'held'],
  forget: ['found', 'sending', 'stored', 'held'],
} satisfies Record<string, Stage[]>;

/** The fields that are not saved, and have no bearing on the stage. */
type Scheduling = 'busy' | 'alone' | 'dueAt' | 'holdEndsAt' | 'failures' | 'problem' | 'keptProblem';

/** One source on its way out of the folder. Only its own methods change it. */
export class Drop {
  /** Unique, and the source's name in `held/`. */
  readonly key: string;
  readonly record: Readonly<DropRecord>;
  /** The source is in `held/`. It never moves back, even if it has to be sent again. */
  readonly moved: boolean;
  /** An earlier start of the watcher saved it. */
  readonly inherited: boolean;
  /** It has had a receipt since this watcher started. */
  readonly confirmed: boolean = false;
  /** A node has refused a whole pass that it was in, so it gets passes of its own. */
  readonly alone: boolean = false;
  /** The sender or the releaser is at work on it. */
  readonly busy: boolean = false;
  /** The hashes so far while the source is half read, and the manifest once it has been read to its end. */
  readonly cutter?: Cutter;
  readonly manifest?: Manifest;
  readonly failures: number = 0;
  /** On the monotonic clock: when to try next, and the end of its hold if it is checked before that. */
  readonly dueAt: number = 0;
  readonly holdEndsAt: number = 0;
  readonly problem?: Omit<Problem, 'filename'>;
  /** Why a kept source is not known to be in the mesh, whatever its receipt says. */
  readonly keptProblem?: string;
  #gone = false;

  constructor(key: string, record: DropRecord, { moved = false, inherited = false } = {}) {
    this.key = key;
    this.record = record;
    this.moved = moved;
    this.inherited = inherited;
    this.manifest = record.receipt;
  }

  /** It follows from what is on disk, so it is the same after a crash. */
  get stage(): Stage {
    if (this.#gone) return 'gone';
    if (this.record.receipt) return this.moved ? 'held' : 'stored';
    return this.record.timestamp > 0 ? 'sending' : 'found';
  }

  isKept({ keep }: { keep: boolean }): boolean {
    return keep && !this.moved;
  }

  assertMay(step: keyof typeof steps): void {
    const from: Stage[] = steps[step];
    if (!from.includes(this.stage)) throw new Error(`cannot ${step} ${this.record.filename}, which is ${this.stage}`);
  }

  /** The record changes in place, since the journal holds on to it. */
  #set(fields: Partial<Drop>, record?: Partial<DropRecord>): void {
    Object.assign(this, fields);
    Object.assign(this.record, record);
  }

  #step(step: keyof typeof steps, fields: Partial<Drop>, record?: Partial<DropRecord>): void {
    this.assertMay(step);
    this.#set(fields, record);
  }

  begin(timestamp: number): void {
    this.#step('begin', {}, { timestamp });
  }

  /** The mesh has given a receipt for its manifest. */
  confirm(): void {
    const receipt = this.record.receipt ?? this.manifest;
    this.#step('confirm', { confirmed: true, failures: 0, problem: undefined }, { receipt });
  }

  hold(): void {
    this.#step('hold', {}, { heldAt: this.record.heldAt ?? Date.now() });
  }

  move(): void {
    this.#step('move', { moved: true });
  }

  /** The source had the bytes of its receipt while it had this stamp. */
  verify(stamp: Stamp): void {
    this.#step('verify', {}, { stamp });
  }

  /** It becomes another file. Only the record of a remnant has its timestamp already. */
  restart(record: DropRecord): void {
    const fresh = { cutter: undefined, manifest: undefined, problem: undefined, keptProblem: undefined };
    this.#step('restart', { record, inherited: record.timestamp > 0, ...fresh });
  }

  forget(): void {
    this.assertMay('forget');
    this.#gone = true;
  }

  // The rest is progress within a stage. An upload that is under way may note it even after the drop has gone.

  /** Goes on where an earlier attempt stopped. */
  startCutting(): Cutter {
    const cutter = this.cutter ?? new Cutter(totalOf(this.record));
    this.#set({ cutter });
    return cutter;
  }

  /** Without a manifest, the next attempt reads the source from its start. */
  stopCutting(manifest: Manifest | undefined): void {
    this.#set({ cutter: undefined, manifest });
  }

  /** True if that voids hex OKs: those of a node that has failed say nothing about the next, and its store may be gone. */
  assign(node: string): boolean {
    const voided = this.record.node !== node && this.record.sent !== undefined;
    this.#set({}, voided ? { node, sent: undefined } : { node });
    return voided;
  }

  noteSent(sent: number | undefined): void {
    this.#set({}, { sent });
  }

  note(fields: Partial<Pick<Drop, Scheduling>>): void {
    this.#set(fields);
  }

  /** Backs off, and by `extraMs` more for each failure so far. */
  postpone(state: 'stuck' | 'waiting', reason: string, extraMs = 0): void {
    const failures = this.failures + 1;
    const dueAt = performance.now() + backoffMs(failures) + failures * extraMs;
    this.#set({ failures, dueAt, problem: { state, reason } });
  }
}

export function totalOf({ stamp, fragmentSize }: DropRecord): number {
  return countFragments(stamp.size, fragmentSize);
}

export type Identity = Pick<Part, 'id' | 'head'>;

export function identityOf(record: DropRecord): Identity {
  const { producer, filename, timestamp, bare } = record;
  return { id: fileId(record), head: { producer, filename, timestamp, total: totalOf(record), bare } };
}
