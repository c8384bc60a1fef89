import * as v from 'valibot';
import { FileId } from '../file.ts';
import { ChangesQuery, CloseRunQuery, PageQuery, RunsQuery } from '../queries.ts';
import { ndjsonType, RunChangesPage, RunFilesPage, RunInfo, RunsPage } from '../runs.ts';
import { json, parameters, query, type Route } from './route.ts';

const id = parameters('path', { id: FileId }, { id: "The run's id." });
const paging = { limit: 'The most that a page has.', cursor: "The previous page's `next`." };

export const runRoutes = {
  listRuns: {
    method: 'get',
    path: '/runs',
    summary: "List the mesh's runs, newest first",
    right: 'read',
    scoped: true,
    query: query(RunsQuery, {
      producer: "Only this producer's runs.",
      name: 'Only the versions of this name.',
      prefix: 'The name, with a final `/`, starts with this.',
      since: 'Closed at or after this moment.',
      state: 'Only runs in this state. The default is all but the deleted ones.',
      ...paging,
    }),
    replies: { 200: ['One page, which may be short or empty. `next` is null on the last.', json(RunsPage)] },
  },
  closeRun: {
    method: 'post',
    path: '/runs',
    summary: 'Make a run of stored files. Each line is `{path, timestamp, size, sha256, marker?}` or `{folder}`',
    right: 'send',
    scoped: true,
    query: query(CloseRunQuery, {
      producer: 'Who has sent the files.',
      name: 'The folder. Each filename is this, a `/` and the path.',
      copies: 'How many stores must hold the list and each file. The default is a majority.',
    }),
    body: { [ndjsonType]: null },
    replies: { 201: ['Its list has its copies. A repeat gives the same run.', json(RunInfo)] },
  },
  getRun: {
    method: 'get',
    path: '/runs/{id}',
    summary: 'Check a run, file by file',
    right: 'read',
    scoped: true,
    parameters: id,
    replies: { 200: ['The run.', json(RunInfo)] },
  },
  listRunFiles: {
    method: 'get',
    path: '/runs/{id}/files',
    summary: "List a run's files and empty folders",
    right: 'read',
    scoped: true,
    parameters: id,
    query: query(v.pick(PageQuery, ['cursor']), { cursor: paging.cursor }),
    replies: { 200: ['One page. The markers come first.', json(RunFilesPage)] },
  },
  getRunChecksums: {
    method: 'get',
    path: '/runs/{id}/SHA256SUMS',
    summary: "Get the input of `sha256sum -c` for a run's folder",
    right: 'read',
    scoped: true,
    parameters: id,
    replies: { 200: ['A line for each file.', { 'text/plain': null }] },
  },
  listRunChanges: {
    method: 'get',
    path: '/changes/runs',
    summary: 'Follow the runs that this store gets, missing none',
    right: 'read',
    scoped: true,
    query: query(ChangesQuery, { after: paging.cursor, limit: paging.limit }),
    replies: { 200: ['One page, oldest first. An empty one without `more` means up to date.', json(RunChangesPage)] },
  },
} satisfies Record<string, Route>;
