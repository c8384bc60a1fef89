import type { AuditContext } from '../../shared/access/audit-log.ts';
import { decodeCursor, encodeCursor } from '../../shared/base/paging.ts';
import type { App, HttpContext } from '../../shared/http/server/app.ts';
import { serveRoutes } from '../../shared/http/server/app.ts';
import { askRecent } from '../../shared/mesh/ask.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { type AuditPage, type AuditPart, AuditPosition, type AuditQuery } from '../../shared/protocol/audit.ts';
import { scopeOf } from '../../shared/protocol/scope.ts';
import { scanAudit } from '../../shared/store/audit.ts';

/** As MongoDB sorts them. The ids are ASCII. */
function oldestFirst([aTime, aId]: AuditPosition, [bTime, bId]: AuditPosition): number {
  return aTime - bTime || Number(aId > bId) - Number(aId < bId);
}

/** The rows as far as every node has come. A deletion is in every log that has heard of it, and is given once. */
function merged(parts: AuditPart[], { limit, order }: AuditQuery): Pick<AuditPage, 'rows' | 'next'> {
  const compare: typeof oldestFirst = order === 'newest' ? (a, b) => oldestFirst(b, a) : oldestFirst;
  const [through] = parts.flatMap(({ through }) => (through ? [through] : [])).sort(compare);
  const all = new Map(parts.flatMap(({ rows }) => rows).map((row) => [String(row[0]), row]));
  const known = [...all.values()]
    .filter(([position]) => !through || compare(position, through) <= 0)
    .sort(([a], [b]) => compare(a, b));
  const end = known.length > limit ? known[limit - 1]?.[0] : through;
  return { rows: known.slice(0, limit).map(([, row]) => row), next: end ? encodeCursor(end) : null };
}

/** Reads the audit logs of all nodes as one. */
export function createAudit(node: HttpContext & Uses<'database' | 'peers'> & AuditContext): App {
  return serveRoutes(node, {
    async getAudit({ query: { cursor, ...filter }, caller }) {
      const scan = {
        ...filter,
        scope: scopeOf(caller),
        after: cursor ? decodeCursor(AuditPosition, cursor) : undefined,
      };
      await node.audit.flush();
      const store = await node.database.open();
      const [own, { found, ...absent }] = await Promise.all([
        scanAudit(store, scan),
        askRecent(node, store, 'audit', ({ mesh }) => mesh.audit(scan)),
      ]);
      return { ...merged([own, ...found], filter), ...absent };
    },
  });
}
