import * as v from 'valibot';
import { FileId } from '../file.ts';
import { ChangesPage, FileInfo, FilesPage, FragmentsPage } from '../listings.ts';
import { Proof } from '../proof.ts';
import { ChangesQuery, DeleteQuery, FilesQuery, PageQuery, UsageQuery, WholeFileQuery } from '../queries.ts';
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
    scoped: true,
    query: query(FilesQuery, {
      scope: "`mesh` adds the peers' files. `limit` then holds for each node, and a file can be on two pages.",
      producer: "Only this producer's files.",
      filename: 'Only the versions of this name.',
      prefix: 'The filename starts with this.',
      q: 'The filename contains this, in any case.',
      since: 'Stored, or deleted, at or after this moment.',
      state: 'Only files in this state.',
      restorable: 'With `state=deleted`: only those in the trash.',
      within: 'JSON with `producers`, `prefix` or both: only the files that a key with this scope sees.',
      ...paging,
    }),
    replies: { 200: ['One page. `next` is null on the last.', json(FilesPage)] },
  },
  putFile: {
    method: 'post',
    path: '/files',
    summary: 'Store the body, which needs a Content-Length, as one file',
    right: 'send',
    scoped: true,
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
    scoped: true,
    parameters: id,
    replies: { 200: ['The file, as this node or else a peer knows it.', json(FileInfo)] },
  },
  deleteFile: {
    method: 'delete',
    path: '/files/{id}',
    summary: 'Delete a file on every node',
    right: 'delete',
    scoped: true,
    parameters: id,
    query: query(DeleteQuery, { purge: 'Skip the trash, or take the file out of it, on every node.' }),
    replies: {
      202: ['Fewer than a majority have the tombstone so far, or some node has yet to hear of the purge.'],
      204: ['A majority has the tombstone. The header `Dropmesh-Restorable-Until` has a time, or `none`.'],
    },
  },
  restoreFile: {
    method: 'post',
    path: '/files/{id}/restore',
    summary: 'Bring a deleted file back from the trash, under a new id',
    right: 'delete',
    scoped: true,
    parameters: id,
    replies: {
      200: ['The restored file, which has its copies. A repeat gives the same one.', json(FileInfo)],
      202: ['A large file is not whole yet. Repeat the request to go on.', json(FileInfo)],
    },
  },
  getProof: {
    method: 'get',
    path: '/files/{id}/proof',
    summary: 'Have every node read its own bytes of a file',
    right: 'read',
    scoped: true,
    parameters: id,
    query: query(v.pick(PageQuery, ['cursor']), { cursor: "The previous reply's `next`." }),
    replies: {
      200: ['What each node has found. A large file takes more requests, until `next` is null.', json(Proof)],
    },
  },
  getContent: {
    method: 'get',
    path: '/files/{id}/content',
    summary: "Read a file's bytes. HEAD works too",
    right: 'read',
    scoped: true,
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
    scoped: true,
    parameters: id,
    query: query(PageQuery, paging),
    replies: { 200: ['One page, in order of index.', json(FragmentsPage)] },
  },
  listChanges: {
    method: 'get',
    path: '/changes',
    summary: "Follow this store's completions and deletions, missing none",
    right: 'read',
    scoped: true,
    query: query(ChangesQuery, { after: paging.cursor, limit: paging.limit }),
    replies: { 200: ['One page, oldest first. An empty one without `more` means up to date.', json(ChangesPage)] },
  },
  getUsage: {
    method: 'get',
    path: '/usage',
    summary: "Count this node's files and bytes, by producer or folder",
    right: 'read',
    scoped: true,
    query: query(UsageQuery, {
      producer: "Only this producer's files, by folder.",
      prefix: 'Only filenames that start with this, by the folder that follows it.',
      cursor: paging.cursor,
    }),
    replies: { 200: ['The sums of some of the files. Add up the pages until `next` is null.', json(UsagePage)] },
  },
} satisfies Record<string, Route>;
