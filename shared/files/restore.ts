import * as v from 'valibot';
import { idsOf } from '../base/arrays.ts';
import { DropmeshError, hasCode } from '../base/errors.ts';
import { GroupCommit, grouped } from '../base/group-commit.ts';
import { limits } from '../base/limits.ts';
import { epochMs } from '../base/values.ts';
import { askAll, notFound, unlessOlder } from '../mesh/ask.ts';
import type { Uses } from '../mesh/context.ts';
import type { Actor } from '../protocol/audit.ts';
import { type FileHead, fileId, headOf, sha256 } from '../protocol/file.ts';
import { forFile, unpackIfIntact } from '../protocol/fragment.ts';
import type { RestoreResult } from '../protocol/mesh-service.ts';
import { exchangeWithAll } from '../replication/exchange.ts';
import { copiesOfRestore } from '../replication/restores.ts';
import type { AuditEntry } from '../store/audit.ts';
import { writeAudit } from '../store/audit.ts';
import type { FileRecord } from '../store/files.ts';
import { lookUp } from '../store/lookup.ts';
import { peersInOrder } from '../store/peer-state.ts';
import { readFragments, readSoleFragments } from '../store/read-fragments.ts';
import type { Claim, RestoreRecord } from '../store/restoring.ts';
import { openRestores, readRestoreRecords } from '../store/restoring.ts';
import type { Store } from '../store/store.ts';
import { majorityOf } from '../store/store.ts';
import { markFiles } from '../store/trash.ts';
import { failureOf, partStorer, storeLast } from './ingest.ts';

type RestoreContext = Uses<'database' | 'peers' | 'metrics'>;

/**
 * The timestamps that a restored file may take, to get an id of its own. Every node tries the same ones in the same
 * order, so two restores make one file. The first is the very next, which keeps the version's place even on a node
 * that knows nothing of restores.
 */
function timestampsFor({ id, timestamp }: FileRecord): number[] {
  return [0, 1, 2, 3].map((power) => {
    const step = 1 + (Number.parseInt(sha256(`${id} ${power}`).slice(0, 12), 16) % 1000 ** power);
    return v.is(epochMs, timestamp + step) ? timestamp + step : timestamp - step;
  });
}

function isSmall({ total, manifest }: FileRecord): boolean {
  return total === 1 && (manifest?.size ?? 0) <= limits.inlineBytes;
}

/** A node of a release without the trash passes a restore's bytes on without its mark. */
function isRestoreOf({ file, manifest }: RestoreRecord, begun: RestoreRecord): boolean {
  if (begun.restored) return begun.restored.from === file.id;
  return (
    manifest !== undefined && begun.manifest?.digest === manifest.digest && begun.manifest.mtime === manifest.mtime
  );
}

function notDeleted({ name, noDelete }: Store): DropmeshError {
  const where = noDelete ? ` on node ${name}, which runs with --no-delete and still serves it` : '';
  return new DropmeshError('conflict', `this file is not deleted${where}`);
}

/** A deleted file, and the one that it becomes. */
interface Plan {
  old: RestoreRecord;
  claim: Claim;
  /** The new file's record, if an earlier request has begun it. */
  begun?: RestoreRecord;
}

/** The file whose bytes this store can copy, if any. */
function sourceOf({ old, begun }: Plan): string | undefined {
  if (begun?.state === 'complete') return begun.file.id;
  return old.file.inTrash ? old.file.id : undefined;
}

/**
 * Brings files back from the trash. The new file takes the usual way in, so it is restored only once it has its
 * receipt, and a restore that broke off is an unfinished upload which the next request goes on with.
 */
export class Restorer {
  readonly #node: RestoreContext;
  readonly #storerFor: ReturnType<typeof partStorer>;

  // Many files are restored side by side, and share each step's writes and calls. Small ones start in groups, each
  // after the last has ended, or they would spread over the steps and share little.

  readonly #smallFiles = new GroupCommit<
    { id: string; actor: Actor },
    PromiseSettledResult<RestoreResult | undefined>[]
  >();

  readonly #readSmall = grouped(async (ids: string[]) => readSoleFragments(await this.#node.database.open(), ids));

  readonly #exchange = grouped(async (ids: string[]) => {
    const store = await this.#node.database.open();
    await exchangeWithAll(this.#node, store, ids);
    return readRestoreRecords(store, ids);
  });

  readonly #open = grouped(async (plans: (Plan & { actor: Actor })[]) => {
    const store = await this.#node.database.open();
    const claims = plans.map(({ claim }) => claim);
    // Now, since ticks can finish a restore whose request has failed.
    const rows = [...new Map(plans.filter(({ begun }) => !begun).map((plan) => [plan.claim.id, plan])).values()].map(
      ({ old, claim, actor }): AuditEntry => ({ actor, action: 'restore', file: old.file, detail: `as ${claim.id}` }),
    );
    await writeAudit(store, rows);
    const firstMissing = await openRestores(store, claims);
    // The bytes may go to a peer that is too old to keep the mark.
    await exchangeWithAll(this.#node, store, idsOf(claims));
    return { store, firstMissing };
  });

  readonly #finish = grouped(async (plans: Plan[]) => {
    const store = await this.#node.database.open();
    const news = plans.map(({ old, claim }) => ({ id: old.file.id, marks: { restoredAs: claim.id } }));
    await markFiles(store, news);
    this.#node.metrics.restores.inc(new Set(idsOf(news)).size);
    // The new files too, which may only now have got their marks.
    await exchangeWithAll(this.#node, store, [...idsOf(news), ...plans.map(({ claim }) => claim.id)]);
  });

  constructor(node: RestoreContext) {
    this.#node = node;
    this.#storerFor = partStorer(node);
  }

  /** The record with all that the peers know of it. */
  async #read(id: string): Promise<RestoreRecord | undefined> {
    return (await this.#exchange(id)).get(id);
  }

  /** The first id that is free for the file, or that a restore of it has taken and not given up. */
  async #claim(old: RestoreRecord): Promise<Plan | undefined> {
    const restored = { from: old.file.id, timestamp: old.file.versionTime };
    for (const timestamp of timestampsFor(old.file)) {
      const head = { ...headOf(old.file), timestamp };
      const claim = { id: fileId(head), head, manifest: old.manifest, restored };
      const begun = await this.#read(claim.id);
      if (!begun || (isRestoreOf(old, begun) && (begun.state !== 'deleted' || begun.wasStored)))
        return { old, claim, begun };
    }
    return undefined;
  }

  /** What is to be done, or the file that is back already. One that was deleted again is restored in its turn. */
  async #plan(id: string, isRestored = false): Promise<Plan | FileRecord> {
    const old = await this.#read(id);
    if (!old) throw notFound();
    if (old.state !== 'deleted' && isRestored) return old.file;
    if (old.state !== 'deleted') throw notDeleted(await this.#node.database.open());
    if (old.restoredAs) return this.#plan(old.restoredAs, true);
    const plan = await this.#claim(old);
    if (plan?.begun?.state === 'deleted') return this.#plan(plan.claim.id, true);
    if (old.purged && !plan?.begun?.wasStored)
      throw new DropmeshError('purged', 'this file was purged, so no node has kept its bytes');
    if (!plan) throw new DropmeshError('conflict', 'every id that this file could come back under is taken');
    return plan;
  }

  /** The files that restores have made of a deleted one, whole or not. Its purge takes those too, unless one is in use. */
  async toPurgeWith(id: string): Promise<FileHead[]> {
    const old = await this.#read(id);
    if (old?.state !== 'deleted') return [];
    const next = old.restoredAs ? await this.#read(old.restoredAs) : (await this.#claim(old))?.begun;
    if (!next) return [];
    if (next.state !== 'deleted' && (old.restoredAs || next.wasStored))
      throw new DropmeshError('conflict', `this file was restored as ${next.file.id}: purge that one`);
    return [headOf(next.file), ...(await this.toPurgeWith(next.file.id))];
  }

  /** A bare file gets no receipt, and an earlier request may have left some of its fragments on this store alone. */
  async #checkCopies(store: Store, old: FileRecord, id: string): Promise<void> {
    const copies = await copiesOfRestore(this.#node, store, old, id);
    if (copies < majorityOf(store))
      throw new DropmeshError('short_of_copies', `only ${copies} of ${majorityOf(store)} copies are whole so far`);
  }

  /** Copies for a bounded time. Resolves with whether a majority has the new file. */
  async #copy(plan: Plan, source: string, actor: Actor): Promise<boolean> {
    const { file } = plan.old;
    const { id, head, manifest, restored } = plan.claim;
    const { store, firstMissing } = await this.#open({ ...plan, actor });
    const storePart = this.#storerFor(file.manifest?.size ?? 0, { copies: 'majority' });
    const deadline = performance.now() + limits.stepsMs;
    // The last fragment goes again if nothing is missing, since only a write gets a receipt.
    let next = firstMissing.get(id) ?? head.total;
    do {
      const read = isSmall(file)
        ? ((await this.#readSmall(source)).get(source) ?? [])
        : await readFragments(store, source, next, head.total);
      const fragments = read.map((fragment) => forFile(id, fragment));
      if (!read[0] || read.some((fragment, i) => fragment.index !== next + i || !unpackIfIntact(source, fragment)))
        throw new DropmeshError('damaged', `the copy in the trash of node ${store.name} is damaged`);
      next += fragments.length;
      if (next > head.total && manifest)
        return storeLast(storePart, { id, head, fragments, manifest, restored }).then(() => true);
      const outcome = await storePart({ id, head, fragments, restored });
      if (outcome.error) throw failureOf(outcome);
      if (next > head.total) return this.#checkCopies(store, file, id).then(() => true);
    } while (performance.now() < deadline);
    return false;
  }

  /** From this store's trash alone. Undefined if the file is not there. */
  async restoreHere(id: string, actor: Actor): Promise<RestoreResult | undefined> {
    const { file } = await lookUp(this.#node.database, id);
    if (!file || !isSmall(file)) return this.#run(id, actor);
    const { result, position } = await this.#smallFiles.join('', { id, actor }, (all) =>
      Promise.allSettled(all.map((one) => this.#run(one.id, one.actor))),
    );
    const outcome = result[position];
    return outcome?.status === 'fulfilled' ? outcome.value : Promise.reject(outcome?.reason);
  }

  async #run(id: string, actor: Actor): Promise<RestoreResult | undefined> {
    const plan = await this.#plan(id);
    if (!('claim' in plan)) return { file: plan.info(), done: true };
    const source = sourceOf(plan);
    if (!source) return undefined;
    const done = await this.#copy(plan, source, actor);
    if (done) await this.#finish(plan);
    const { file } = await lookUp(this.#node.database, plan.claim.id);
    return file && { file: file.info(), done };
  }

  /** From the trash of any node. */
  async restore(store: Store, id: string, actor: Actor): Promise<RestoreResult> {
    let failure: DropmeshError | undefined;
    try {
      // Once more, since another request may have finished first, and so ended the file's time in the trash.
      const result = await this.restoreHere(id, actor).catch((error) =>
        hasCode(error, 'damaged') ? this.restoreHere(id, actor) : Promise.reject(error),
      );
      if (result) return result;
    } catch (error) {
      if (!hasCode(error, 'damaged', 'blobs_unavailable', 'store_full')) throw error;
      failure = error as DropmeshError;
    }
    const silent: string[] = [];
    for (const peer of peersInOrder(store)) {
      const answers = await askAll(this.#node, store, [peer], ({ mesh }) =>
        unlessOlder(mesh.restore({ id, by: actor })),
      );
      silent.push(...answers.silent);
      const [answer = 'older'] = answers.found;
      if (answer === 'older') continue;
      if (answer.result) return answer.result;
      failure ??= answer.error && new DropmeshError(answer.error.code, answer.error.message);
    }
    if (failure) throw failure;
    if (silent.length > 0)
      throw new DropmeshError(
        'behind',
        `no node that answers has this file in its trash (${silent.join(', ')} did not)`,
      );
    const cause = (await this.#read(id))?.wasStored
      ? 'this file was purged: its time in the trash is over'
      : 'no node has this file in its trash: it was purged, or never whole';
    throw new DropmeshError('purged', cause);
  }
}
