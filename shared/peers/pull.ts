import { asBuffer } from '../http/msgpack.ts';
import { limits } from '../limits.ts';
import { decodeBatch } from '../protocol/batch.ts';
import type { Part } from '../protocol/fragment.ts';
import type { Want } from '../protocol/mesh-service.ts';
import type { Link } from './link.ts';

/** Fetches one batch of `wants`, which are sorted by id and index. `rest` is what the peer did not get to. */
export async function pull(link: Link, wants: Want[], maxBytes: number): Promise<{ parts: Part[]; rest: Want[] }> {
  const { batch, cut } = await link.mesh.pull({ wants: wants.slice(0, limits.filePage), maxBytes });
  const parts = decodeBatch(asBuffer(batch));
  if (!cut) return { parts, rest: wants.slice(limits.filePage) };
  const rest = wants
    .filter(({ id, last }) => id > cut.id || (id === cut.id && last > cut.index))
    .map((want) => (want.id === cut.id ? { ...want, first: Math.max(want.first, cut.index + 1) } : want));
  return { parts, rest };
}
