import { groupBy } from '../collections.ts';
import type { Store } from './store.ts';

/** Counts one fragment for each name in `producers`. The consumer is the node that the fragments came through. */
export async function countStored(store: Store, producers: string[], consumer: string): Promise<void> {
  const second = Math.floor(store.now.getTime() / 1000);
  const operations = [...groupBy(producers, (producer) => producer)].map(([producer, { length }]) => ({
    updateOne: {
      filter: { _id: JSON.stringify([second, consumer, producer]) },
      update: { $inc: { count: length }, $setOnInsert: { at: new Date(second * 1000), producer, consumer } },
      upsert: true,
    },
  }));
  if (operations.length > 0) await store.stats.bulkWrite(operations, { ordered: false, ...store.lazily });
}
