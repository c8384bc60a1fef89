import { groupBy } from '../base/arrays.ts';
import { core } from './collections.ts';
import type { Store } from './store.ts';
import type { Origin, Write } from './write-fragments.ts';

/** Counts the new fragments. The consumer is the node that they came through. */
export async function countStored(store: Store, writes: Write[], origin: Origin): Promise<void> {
  const consumer = origin.syncedFromConsumer ?? store.name;
  const fresh = writes.filter((write) => write.result === 'new');
  const second = Math.floor(store.now.getTime() / 1000);
  const operations = [...groupBy(fresh, (write) => write.part.head.producer)].map(([producer, { length }]) => ({
    updateOne: {
      filter: { _id: JSON.stringify([second, consumer, producer]) },
      update: { $inc: { count: length }, $setOnInsert: { at: new Date(second * 1000), producer, consumer } },
      upsert: true,
    },
  }));
  if (operations.length > 0) await store[core].stats.bulkWrite(operations, { ordered: false, ...store.lazily });
}
