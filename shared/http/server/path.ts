import { DropmeshError } from '../../base/errors.ts';
import type { RequestContext } from './app.ts';

/** The path and the query as they were sent. A URL has lost its `..` parts. */
export function targetOf(c: RequestContext): [path: string, query: string] {
  const [, path = '', query = ''] =
    /^(?:https?:\/\/[^/]*)?([^?]*)\??(.*)$/s.exec(c.env?.incoming?.url ?? c.req.url) ?? [];
  return [path, query];
}

export function decodePath(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    throw new DropmeshError('bad_request', 'the path is not percent-encoded UTF-8; a % in a name is written %25');
  }
}

/** Escapes all but letters, digits and `-._~`, as AWS does. Such a part also survives a chat program and a shell. */
export function encodePart(part: string): string {
  return encodeURIComponent(part).replace(/[!'()*]/g, (one) => `%${one.charCodeAt(0).toString(16).toUpperCase()}`);
}

export function encodePath(path: string): string {
  return path.split('/').map(encodePart).join('/');
}
