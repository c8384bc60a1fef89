import { chunk } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { digestOfIds, readAccessIds, readAccessRecords, saveAccessRecords } from '../store/access-keys.ts';
import type { Store } from '../store/store.ts';
import type { Link } from './link.ts';

/** Afterwards both stores have every key and every revocation that either had. */
export async function syncKeys(store: Store, link: Link, timeoutMs?: number): Promise<void> {
  const ours = await readAccessIds(store);
  const theirs = await link.mesh.compareKeys({ digest: digestOfIds(ours) }, { timeoutMs });
  if (!theirs) return;
  const onlyIn = (ids: string[], others: Set<string>): string[][] =>
    chunk(
      ids.filter((id) => !others.has(id)),
      limits.cataloguePage,
    );
  const [giving, wanting] = [onlyIn(ours, new Set(theirs)), onlyIn(theirs, new Set(ours))];
  for (let page = 0; giving[page] || wanting[page]; page++) {
    const records = await readAccessRecords(store, giving[page] ?? []);
    await saveAccessRecords(
      store,
      await link.mesh.exchangeKeys({ records, wanted: wanting[page] ?? [] }, { timeoutMs }),
    );
  }
}
