import * as v from 'valibot';
import { FileId } from '../file.ts';
import { ChangesPage, FileInfo, FilesPage, FragmentsPage } from '../listings.ts';
import { ChangesQuery, FilesQuery, PageQuery, UsageQuery, WholeFileQuery } from '../queries.ts';
import { UsagePage } from '../usage.ts';
import { json, parameters, query, type Route } from './route.ts';

const id = parameters('path', { id: FileId }, { id: "The file's id." });
const paging = { limit: 'The size of a page.', cursor: "The previous page's `next`." };
const bytes = { 'application/octet-stream': null };
const header = v.optional(v.string());

export const fileRoutes = {
  listFiles: {
    method: 'get',
    path: '/files',
    summary: 'List files, newest first',
    right: 'read',
    query: query(FilesQuery, {
      scope: "`mesh` adds the peers' files. `limit` then holds for each node, and a file can be on two pages.",
      producer: "Only this producer's files.",
      filename: 'Only the versions of this name.',
      prefix: 'The filename starts with this.',
      q: 'The filename contains this, in any case.',
      since: 'Stored, or deleted, at or after this moment.',
      state: 'Only files in this state.',
      ...paging,
    }),
    replies: { 200: ['One page. `next` is null on the last.', json(FilesPage)] },
  },
  putFile: {
    method: 'post',
    path: '/files',
    summary: 'Store the body, which needs a Content-Length, as one file',
    right: 'send',
    query: query(WholeFileQuery, {
      filename: 'Its name, with `/` between folders.',
      producer: 'Who sends it.',
      timestamp: 'Names this version, and so makes the request repeatable. The default is now.',
      mtime: 'The modification time to record. The default is `timestamp`.',
      copies: 'How many stores must hold it. The default is a majority.',
    }),
    body: bytes,
    replies: { 201: ['The file has its copies.', json(FileInfo)] },
  },
  getFile: {
    method: 'get',
    path: '/files/{id}',
    summary: 'Describe a file',
    right: 'read',
    parameters: id,
    replies: { 200: ['The file, as this node or else a peer knows it.', json(FileInfo)] },
  },
  deleteFile: {
    method: 'delete',
    path: '/files/{id}',
    summary: 'Delete a file on every node, for good',
    right: 'full',
    parameters: id,
    replies: { 202: ['Fewer than a majority have the tombstone so far.'], 204: ['A majority has the tombstone.'] },
  },
  getContent: {
    method: 'get',
    path: '/files/{id}/content',
    summary: "Read a file's bytes. HEAD works too",
    right: 'read',
    parameters: [
      ...id,
      ...parameters(
        'header',
        { Range: header, 'If-Range': header, 'If-None-Match': header },
        { Range: 'One range of bytes.', 'If-Range': 'An ETag.', 'If-None-Match': 'An ETag.' },
      ),
    ],
    replies: {
      200: ['The whole file. A read that cannot finish breaks the connection.', bytes],
      206: ['The range.', bytes],
      304: ['The ETag matches.'],
    },
  },
  listFragments: {
    method: 'get',
    path: '/files/{id}/fragments',
    summary: "List this node's fragments of a file",
    right: 'read',
    parameters: id,
    query: query(PageQuery, paging),
    replies: { 200: ['One page, in order of index.', json(FragmentsPage)] },
  },
  listChanges: {
    method: 'get',
    path: '/changes',
    summary: "Follow this store's completions and deletions, missing none",
    right: 'read',
    query: query(ChangesQuery, { after: paging.cursor, limit: paging.limit }),
    replies: { 200: ['One page, oldest first. An empty one means up to date.', json(ChangesPage)] },
  },
  getUsage: {
    method: 'get',
    path: '/usage',
    summary: "Count this node's files and bytes, by producer or folder",
    right: 'read',
    query: query(UsageQuery, {
      producer: "Only this producer's files, by folder.",
      prefix: 'Only filenames that start with this, by the folder that follows it.',
      cursor: paging.cursor,
    }),
    replies: { 200: ['The sums of some of the files. Add up the pages until `next` is null.', json(UsagePage)] },
  },
} satisfies Record<string, Route>;
