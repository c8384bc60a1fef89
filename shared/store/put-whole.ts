import { allFinished, groupBy } from '../base/arrays.ts';
import { insertNew } from '../base/mongo-insert.ts';
import { mongoTarget } from '../blobs/target.ts';
import { isWhole, type Part } from '../protocol/fragment.ts';
import { core } from './collections.ts';
import { completion } from './complete.ts';
import type { FileDoc } from './documents.ts';
import type { FileMap } from './file-docs.ts';
import { newRecord } from './file-docs.ts';
import { gapsOf } from './gaps.ts';
import { purgeAgain } from './purge-deleted.ts';
import { countStored } from './stats.ts';
import type { Store } from './store.ts';
import { needsBlobs, type Origin, writeFragments } from './write-fragments.ts';

/** The record that a file gets once its fragments are stored, if they add up to its manifest. */
function completeRecord(store: Store, part: Part, { holder, forwarding }: Origin): FileDoc | undefined {
  const { id, head, manifest, restored } = part;
  const { layout } = gapsOf(part);
  if (!layout || layout.digest !== manifest?.digest || layout.size !== manifest.size) return undefined;
  const file = Object.assign(newRecord(store, id, head, manifest), { restored });
  return Object.assign(file, completion(store, file, layout, holder), { notBefore: forwarding?.until });
}

/**
 * The short way for files that come whole and have no record yet: the fragments, then a record that is complete from
 * the start, since an update costs MongoDB twice an insert. A crash in between leaves fragments without a record, which
 * the sender's next try adopts and a tombstone purges. Returns the parts that are now complete; the others, and any
 * that lost a race, must take the long way. So do those with bytes for a folder or a bucket: a blob there whose file has
 * no record then shows that MongoDB was restored, and is never mistaken for an orphan.
 */
export async function putWhole(store: Store, parts: Part[], known: FileMap, origin: Origin): Promise<Set<Part>> {
  const records = new Map<Part, FileDoc>();
  for (const [id, [part, twin]] of groupBy(parts, (part) => part.id)) {
    const inMongo = store.hotTarget === mongoTarget || !needsBlobs(part);
    const record = inMongo && !twin && !known.has(id) && isWhole(part) && completeRecord(store, part, origin);
    if (record) records.set(part, record);
  }
  const tried = [...records.keys()];
  const writes = await writeFragments(store, tried, origin);
  for (const { part, result } of writes) if (result !== 'new') records.delete(part);
  const inserting = insertNew(store[core].files, [...records.values()]);
  await allFinished<unknown>([inserting, countStored(store, writes, origin)]);
  const taken = await inserting;
  const completed = new Set([...records.keys()].filter((_, position) => !taken.has(position)));
  await purgeAgain(
    store,
    tried.filter((part) => !completed.has(part)).map((part) => part.id),
  );
  return completed;
}
