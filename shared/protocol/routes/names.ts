import * as v from 'valibot';
import { ArchiveSummary, LinkRequest, NewLink, TreePage, VersionsPage } from '../names.ts';
import { ArchiveQuery, RootQuery, TreeQuery, VersionsQuery } from '../queries.ts';
import { json, parameters, query, type Route } from './route.ts';

const paging = { limit: 'The most that a page has.', cursor: "The previous page's `next`." };
const page = { ...json(TreePage), 'text/html': null };
const bytes = { 'application/octet-stream': null };

export const nameRoutes = {
  listProducers: {
    method: 'get',
    path: '/tree/',
    summary: 'List the producers that have files, as folders',
    right: 'read',
    scoped: true,
    query: query(RootQuery, {
      producer: 'List a level of this producer instead, as JSON. This also takes names that a path cannot have.',
      prefix: 'With `producer`: a folder with its final `/`, and perhaps the start of the names that are wanted in it.',
      ...paging,
    }),
    replies: { 200: ['One page. A browser, rclone and wget get all as a page of links.', page] },
  },
  getTree: {
    method: 'get',
    path: '/tree/{producer}/{path}',
    pattern: '/tree/*',
    summary: "Read a name's newest version as `/content` does, or with a final `/` list one level of a folder",
    right: 'read',
    scoped: true,
    parameters: parameters(
      'path',
      { producer: v.string(), path: v.string() },
      { producer: 'Who has sent the file.', path: 'Its name. A `/` in it may be escaped.' },
    ),
    query: query(TreeQuery, paging),
    replies: {
      200: ['The bytes, or a folder as `/tree/` gives it. A page may be short or empty.', { ...page, ...bytes }],
      206: ['The range.', bytes],
      304: ['The ETag matches.'],
    },
  },
  listVersions: {
    method: 'get',
    path: '/versions',
    summary: "List the mesh's stored versions of a name, newest first",
    right: 'read',
    scoped: true,
    query: query(VersionsQuery, { producer: 'Who has sent the file.', filename: 'Its name.', ...paging }),
    replies: { 200: ['One page, which may be short or empty.', json(VersionsPage)] },
  },
  getArchive: {
    method: 'get',
    path: '/archive',
    summary: 'Read a folder, or a complete run, as one ZIP file',
    right: 'read',
    scoped: true,
    query: query(ArchiveQuery, {
      producer: "The newest version of each of this producer's names.",
      folder: 'With `producer`: only those in this folder.',
      run: 'The id of a run, in place of a producer.',
      summary: 'Only say what it would hold.',
    }),
    replies: {
      200: ['A read that cannot finish breaks the connection.', { 'application/zip': null, ...json(ArchiveSummary) }],
    },
  },
  addLink: {
    method: 'post',
    path: '/links',
    summary: 'Make a link to one file, or one complete run, that needs no token',
    right: 'read',
    scoped: true,
    body: json(LinkRequest),
    replies: { 201: ['It ends at `expiresAt`, or with the key or token that made it.', json(NewLink)] },
  },
  openLink: {
    method: 'get',
    path: '/links/{link}/{path}',
    pattern: '/links/*',
    summary: 'Read what a link is for',
    right: null,
    parameters: parameters(
      'path',
      { link: v.string(), path: v.string() },
      { link: 'The signed part.', path: "The file's own name, or a file or folder in the run." },
    ),
    replies: {
      200: [
        'The bytes, a page of links, or with `?zip` the whole run.',
        { ...bytes, 'text/html': null, 'text/plain': null, 'application/zip': null },
      ],
      206: ['The range.', bytes],
      304: ['The ETag matches.'],
    },
  },
} satisfies Record<string, Route>;
