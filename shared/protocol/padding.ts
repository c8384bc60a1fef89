import type { FileInfo } from './listings.ts';

/** The Java producer sends no size, and fills a file's last fragment up to 512 bytes with stale ones. */
export function paddingWarning({ mtime, size, total }: FileInfo): string | undefined {
  return mtime === null && size === total * 512
    ? 'if the Java producer sent it, up to 511 bytes at its end are not its own; dropmesh watch sends files exactly'
    : undefined;
}
