import { idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { unlessAway } from '../blobs/watched-place.ts';
import { whyBehind } from './behind.ts';
import { findUnnamed } from './bytes.ts';
import { core } from './collections.ts';
import { completeFiles } from './complete.ts';
import type { FileDoc } from './documents.ts';
import { findFiles } from './file-docs.ts';
import type { JobContext, Lap } from './jobs.ts';
import { isLapDue, runJob } from './jobs.ts';
import { fileIdIn, parseBlobName } from './keys.ts';
import { readGrant } from './lease.ts';
import type { OpenPlace } from './places.ts';
import { mongoBlobs, mongoPlace, openPlace, updatePlace } from './places.ts';
import type { Store } from './store.ts';
import { later } from './store.ts';

// Collects what crashes leave: fragments without a file's record, and blobs that no fragment's record names.

/** The part that is being walked is `fragments`, or a place's id. */
interface CollectCursor extends Lap {
  part: string;
  after: string;
  unknownBlobs: number;
}

const leaseKey = 'mesh/collect';

/** One page. Resolves with where the next starts, if there is one. */
async function collectFragments(store: Store, after: string): Promise<string | undefined> {
  const options = { sort: { _id: 1 }, limit: limits.page, projection: { _id: 1 } } as const;
  const page = await store[core].fragments.find({ _id: { $gt: after } }, options).toArray();
  const ids = [...new Set(page.map(({ _id }) => fileIdIn(_id)))];
  const files = await findFiles(store, ids);
  const orphans = page.map(({ _id }) => _id).filter((key) => !files.has(fileIdIn(key)));
  // A request that gives them a record makes them young first.
  const old = {
    _id: { $in: orphans },
    creationDate: { $lt: later(store, -limits.orphanMs) },
    blob: { $exists: false },
  };
  if (orphans.length > 0) await store[core].fragments.deleteMany(old);
  return page[limits.page - 1] && `${ids.at(-1)};`;
}

function isGone(file: FileDoc | undefined): boolean {
  return file?.state === 'deleted' && !file.keptUntil;
}

/**
 * Those of the files whose unnamed blobs are of no use: the purged ones, and those whose named bytes are all there. A
 * record that comes from a backup may name a blob that has been moved since, and the unnamed one is then the only copy.
 */
async function withoutNeed(store: Store, files: FileDoc[]): Promise<Set<string>> {
  const complete = files.filter(({ state }) => state === 'complete');
  const standings = await completeFiles(store, complete, { thorough: () => true });
  const isSettled = (file: FileDoc): boolean => isGone(file) || standings.get(file._id)?.file.state === 'complete';
  return new Set(files.filter(isSettled).map(({ _id }) => _id));
}

async function collectBlobs(store: Store, place: OpenPlace, cursor: CollectCursor): Promise<string | undefined> {
  const before = later(store, -limits.orphanMs);
  const page = await place.blobs.list(cursor.after, limits.page);
  const unnamed = (await findUnnamed(store, place.id, page)).map(({ key, replaced }) => {
    const { id = fileIdIn(key), at } = parseBlobName(key) ?? {};
    return { key, replaced, id, at };
  });
  const files = await findFiles(store, [...new Set(idsOf(unnamed))]);
  const old = unnamed.filter(({ id, at }) => !at || at < before || isGone(files.get(id)));
  const settled = await withoutNeed(
    store,
    [...new Set(idsOf(old))].flatMap((id) => files.get(id) ?? []),
  );
  if (place.watched) {
    cursor.unknownBlobs += unnamed.filter(({ id }) => !files.has(id)).length;
    await place.blobs.remove(old.filter(({ id }) => settled.has(id)).map(({ key }) => key));
  } else {
    // These are restored together with the records, so one without any is a crash's.
    const keys = old.filter(({ id, replaced }) => !replaced || settled.has(id)).map(({ key }) => key);
    if (keys.length > 0) await mongoBlobs(store).removeOlder(keys, before);
  }
  return page[limits.page - 1];
}

/** Moves the cursor on by one page. A place that is away is left for the next lap. */
async function step(store: Store, cursor: CollectCursor): Promise<void> {
  const inPlace = async (): Promise<string | undefined> => {
    const place = await openPlace(store, cursor.part);
    const next = place && (await collectBlobs(store, place, cursor));
    if (place?.watched && !next)
      await updatePlace(store, place.id, { $set: { 'place.unknownBlobs': cursor.unknownBlobs } });
    return next;
  };
  const next = await (cursor.part === 'fragments' ? collectFragments(store, cursor.after) : unlessAway(inPlace()));
  cursor.after = next ?? '';
  if (next) return;
  const parts = ['fragments', mongoPlace, ...store.places.map(({ id }) => id).sort()];
  const part = parts[parts.indexOf(cursor.part) + 1];
  Object.assign(cursor, part ? { part, unknownBlobs: 0 } : { endedAt: store.now });
}

/** Goes on with the present lap, or starts the next if it is time. Not while the store is catching up with its peers. */
export async function collectOrphans(node: JobContext, store: Store): Promise<void> {
  const resume = (saved: CollectCursor | undefined): CollectCursor =>
    saved && !isLapDue(store, saved) ? saved : { startedAt: store.now, part: 'fragments', after: '', unknownBlobs: 0 };
  const seen = resume((await readGrant(store, leaseKey))?.cursors?.lap as CollectCursor | undefined);
  if (seen.endedAt || (await whyBehind(store))) return;
  await runJob(node, store, leaseKey, async (job, lease) => {
    const cursor = resume(lease.cursor('lap'));
    await job.repeat(async (store) => {
      if (!cursor.endedAt) await step(store, cursor);
      await lease.saveCursor('lap', cursor);
      return !cursor.endedAt;
    });
  });
}
