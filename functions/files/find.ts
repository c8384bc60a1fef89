import * as v from 'valibot';
import type { Checked, HttpContext, RequestContext } from '../../shared/http/server/app.ts';
import { findBest, notFound } from '../../shared/mesh/ask.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { FileId } from '../../shared/protocol/file.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import type { Description } from '../../shared/protocol/mesh-service.ts';
import { isRunList } from '../../shared/protocol/runs.ts';
import { inScope } from '../../shared/protocol/scope.ts';
import { descriptionOf } from '../../shared/store/files.ts';
import { lookUp } from '../../shared/store/lookup.ts';
import type { Store } from '../../shared/store/store.ts';

/** A request about the file whose id is in its path. */
export type FileRequest = Pick<Checked<'getFile'>, 'c' | 'caller'>;

export function idOf(c: RequestContext): string {
  const id = c.req.param('id')?.toLowerCase();
  if (!v.is(FileId, id)) throw notFound();
  return id;
}

/** Outside a key's scope a file does not exist. Only the audit says otherwise. */
export function checkVisible(node: HttpContext, store: Store, { c, caller }: FileRequest, file: FileInfo): void {
  // One that was never whole can be removed like any idle upload.
  if (isRunList(file) && (file.storedAt || file.heldBy.length > 0)) throw notFound();
  if (inScope(caller, file)) return;
  const { id, producer, filename } = file;
  node.access.noteRefusal(c, "the file is outside the key's scope", { id, producer, filename });
  throw notFound(store.peers.filter(({ failures, closed }) => failures || closed).map(({ name }) => name));
}

/** The file as this store describes it if it can, and else as the best-informed peer does. */
export async function findVisible(
  node: HttpContext & Uses<'database' | 'peers'>,
  request: FileRequest,
): Promise<Description & { store: Store }> {
  const id = idOf(request.c);
  const { store, file } = await lookUp(node.database, id);
  const description = descriptionOf(file) ?? (await findBest(node, store, id, null));
  checkVisible(node, store, request, description.info);
  return { ...description, store };
}
