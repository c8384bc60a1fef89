import * as v from 'valibot';
import { DropmeshError } from './errors.ts';

export function encodeCursor(position: unknown[]): string {
  return Buffer.from(JSON.stringify(position)).toString('base64url');
}

/** `found` has one item more than `limit` if there is a next page. */
export function pageOf<T>(
  found: T[],
  limit: number,
  positionOf: (last: T) => unknown[],
): { items: T[]; next: string | null } {
  const items = found.slice(0, limit);
  return { items, next: found.length > limit ? encodeCursor(positionOf(items[limit - 1] as T)) : null };
}

/** Fetches page after page, as they are needed. */
export async function* pagesOf<Page extends { next: string | null }>(
  read: (cursor: string | undefined) => Promise<Page>,
): AsyncGenerator<Page> {
  let cursor: string | undefined;
  do {
    const page = await read(cursor);
    yield page;
    cursor = page.next ?? undefined;
  } while (cursor);
}

export function decodeCursor<S extends v.GenericSchema>(schema: S, cursor: string): v.InferOutput<S> {
  const result = v.safeParse(v.pipe(v.string(), v.parseJson(), schema), Buffer.from(cursor, 'base64url').toString());
  if (!result.success) throw new DropmeshError('bad_cursor', 'the cursor is not one that this route gave out');
  return result.output;
}
