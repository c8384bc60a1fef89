import type { DropmeshClient, TreePage } from '../../client/index.ts';
import { limits } from '../../shared/base/limits.ts';
import { pagesOf } from '../../shared/base/paging.ts';
import { formatSize } from '../../shared/base/values.ts';
import { print, table } from './output.ts';

interface TreeOptions {
  prefix?: string;
  producer?: string;
  limit?: number;
  json: boolean;
}

function linesOf({ folders, files }: TreePage): string[] {
  const rows = files.map(({ size, timestamp, name }) => [
    size === null ? '-' : formatSize(size),
    timestamp.replace(/\.\d+/, ''),
    name,
  ]);
  return table([...folders.map((name) => ['-', '-', `${name}/`]), ...rows], [0]);
}

/** One level. Without a producer, that is the path's first part, as in /tree. */
export async function printLevel(
  client: DropmeshClient,
  { prefix = '', producer, limit = Infinity, json }: TreeOptions,
): Promise<void> {
  const [first, ...rest] = prefix.split('/');
  const place = producer ? { producer, folder: prefix } : { producer: first, folder: rest.join('/') };
  const all: Omit<TreePage, 'next'> = { folders: [], files: [] };
  let left = limit;
  for await (const page of pagesOf((cursor) => client.tree({ ...place, cursor, limit: Math.min(left, limits.page) }))) {
    left -= page.folders.length + page.files.length;
    if (json) all.folders.push(...page.folders);
    if (json) all.files.push(...page.files);
    if ((!json && !(await print(linesOf(page)))) || left === 0) break;
  }
  if (json) await print([JSON.stringify(all)]);
}
