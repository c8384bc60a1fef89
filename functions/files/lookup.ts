import { DropmeshError } from '../../shared/base/errors.ts';
import { askPeers } from '../../shared/mesh/ask.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { Description } from '../../shared/protocol/mesh-service.ts';
import { describeFile } from '../../shared/store/files.ts';
import type { Store } from '../../shared/store/store.ts';

export function notFound(silent: string[] = []): DropmeshError {
  const caveat = silent.length > 0 ? ` on the nodes that answered (${silent.join(', ')} did not)` : '';
  return new DropmeshError('not_found', `no file has this id${caveat}`);
}

/** This store's description of a file if `suffices` accepts it, else the best that any node has. */
export async function findAnywhere(
  node: Uses<'peers'>,
  store: Store,
  id: string,
  suffices: (local: Description) => boolean = () => true,
): Promise<Description> {
  const local = await describeFile(store, id);
  if (local && suffices(local)) return local;
  const { found, silent } = await askPeers(node, store, id);
  const best =
    found.find(({ info }) => info.state === 'deleted') ?? found.find(({ layout }) => layout) ?? local ?? found[0];
  if (!best) throw notFound(silent);
  return best;
}
