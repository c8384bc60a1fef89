import * as v from 'valibot';
import { DropmeshError } from './errors.ts';

export function encodeCursor(position: unknown[]): string {
  return Buffer.from(JSON.stringify(position)).toString('base64url');
}

export function decodeCursor<S extends v.GenericSchema>(schema: S, cursor: string): v.InferOutput<S> {
  const result = v.safeParse(v.pipe(v.string(), v.parseJson(), schema), Buffer.from(cursor, 'base64url').toString());
  if (!result.success) throw new DropmeshError('bad_cursor', 'the cursor is not one that this route gave out');
  return result.output;
}
