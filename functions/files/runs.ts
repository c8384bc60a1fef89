import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { decodeCursor, encodeCursor } from '../../shared/base/paging.ts';
import { epochMs, integer } from '../../shared/base/values.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import type { RequestContext } from '../../shared/http/server/app.ts';
import { type App, type Checked, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { FileId } from '../../shared/protocol/file.ts';
import type { RunInfo, RunsPage } from '../../shared/protocol/runs.ts';
import { scopeOf } from '../../shared/protocol/scope.ts';
import { checkRun, traceFiles } from '../../shared/runs/check.ts';
import { findRun, findRuns, positionOf, type Run } from '../../shared/runs/find.ts';
import { checksumsOf, readListPage } from '../../shared/runs/list.ts';
import { listRunChanges } from '../../shared/store/changes.ts';
import type { Store } from '../../shared/store/store.ts';
import type { FileRequest } from './find.ts';

type RunsContext = HttpContext & ReadContext & Uses<'database'>;

/** A run may take a check of all its files, so a page ends after some time. */
async function listRuns(node: RunsContext, { query, caller }: Checked<'listRuns'>): Promise<RunsPage> {
  const { state, cursor, limit, ...filters } = query;
  const store = await node.database.open();
  const deadline = performance.now() + limits.stepsMs;
  const runs: RunInfo[] = [];
  let before = cursor ? decodeCursor(v.strictTuple([epochMs, FileId]), cursor) : undefined;
  for (;;) {
    const search = { ...filters, within: scopeOf(caller), before, limit: Math.min(limit + 1, limits.filePage) };
    const { runs: found, next, silent } = await findRuns(node, store, search);
    for (const run of found) {
      if (before && (runs.length === limit || performance.now() > deadline))
        return { runs, next: encodeCursor(before), silent };
      const info = await checkRun(node, store, run);
      if (state ? info.state === state : info.state !== 'deleted') runs.push(info);
      before = positionOf(run);
    }
    if (!next) return { runs, next: null, silent };
    before = next;
  }
}

async function findVisible(node: RunsContext, { c, caller }: FileRequest): Promise<{ store: Store; run: Run }> {
  const id = c.req.param('id')?.toLowerCase();
  if (!v.is(FileId, id)) throw new DropmeshError('not_found', 'no run has this id');
  const store = await node.database.open();
  return { store, run: await findRun(node, store, id, scopeOf(caller)) };
}

export function sendChecksums(c: RequestContext, checksums: Buffer): Response {
  return c.body(new Uint8Array(checksums), 200, {
    'content-type': 'text/plain; charset=utf-8',
    'content-length': String(checksums.length),
    'x-content-type-options': 'nosniff',
  });
}

export function serveRuns(node: RunsContext, app: App): App {
  return serveRoutes(
    node,
    {
      listRuns: (request) => listRuns(node, request),
      async getRun(request) {
        const { store, run } = await findVisible(node, request);
        return checkRun(node, store, run, true);
      },
      async listRunFiles(request) {
        const { store, run } = await findVisible(node, request);
        const { cursor } = request.query;
        const Position = v.strictTuple([v.literal(run.id), integer(1, run.layout.size)]);
        const { files, folders, next } = await readListPage(
          node,
          store,
          run,
          cursor ? decodeCursor(Position, cursor)[1] : 0,
        );
        return {
          files: await traceFiles(node, store, run, files),
          folders,
          next: next ? encodeCursor([run.id, next]) : null,
        };
      },
      async getRunChecksums(request) {
        const { store, run } = await findVisible(node, request);
        return sendChecksums(request.c, await checksumsOf(node, store, run));
      },
      listRunChanges: async ({ query, caller }) => listRunChanges(await node.database.open(), query, caller),
    },
    app,
  );
}
