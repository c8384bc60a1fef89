import * as v from 'valibot';
import { batchType } from '../batch.ts';
import { callsService } from '../calls-service.ts';
import { filesService } from '../files-service.ts';
import { hexRoute, JsonFragment } from '../json-fragment.ts';
import { membersService } from '../members-service.ts';
import { meshService } from '../mesh-service.ts';
import { msgpackType } from '../msgpack.ts';
import { IngestQuery, Sender } from '../queries.ts';
import { Reply } from '../reply.ts';
import type { Service } from '../service.ts';
import { uploadsService } from '../uploads-service.ts';
import { json, parameters, query, type Route } from './route.ts';

const rule = query(IngestQuery, {
  copies: 'How many stores must take them. The default is 1 for files without a manifest, else a majority.',
  atLeast: 'A floor under `copies`.',
});
const sender = { from: "The peer's name.", storeId: "The peer's store." };
const md5 = parameters('path', { md5: v.string() }, { md5: 'The MD5 of the body, in hex.' });

const native = {
  method: 'post',
  body: { ...json(JsonFragment), [batchType]: null },
  replies: { 200: ["Each file's outcome. In a batch, one file can fail alone.", json(Reply)] },
} satisfies Partial<Route>;

const text = { 'text/plain': null };
const hex = {
  method: 'post',
  body: text,
  replies: { 200: ['`OK`', text], default: ['`KO`, with the cause in the header `Dropmesh-Error`.', text] },
} satisfies Partial<Route>;

export function rpc({ name, right = 'full', scoped, methods }: Service, summary: string): Route {
  const body = { [msgpackType]: null };
  return {
    method: 'post',
    path: `/rpc/${name}/{method}`,
    summary,
    right,
    scoped,
    parameters: parameters('path', { method: v.picklist(Object.keys(methods)) }, { method: 'The call.' }),
    body,
    replies: { 200: ["The call's result.", body] },
  };
}

export const transferRoutes = {
  ingest: {
    ...native,
    path: '/ingest',
    summary: 'Take a JSON fragment or a batch from a producer',
    right: 'send',
    scoped: true,
    query: rule,
  },
  syncReceive: {
    ...native,
    path: '/sync-receive',
    summary: 'Take a JSON fragment or a batch from a peer',
    right: 'full',
    query: query(Sender, sender),
  },
  ingestHex: {
    ...hex,
    path: `${hexRoute}/{md5}`,
    summary: 'Take the hex dump of a JSON fragment from a producer',
    right: 'send',
    scoped: true,
    parameters: md5,
    query: rule,
  },
  syncReceiveHex: {
    ...hex,
    path: `${hexRoute}/sync/{from}/{md5}`,
    summary: 'Take the hex dump of a JSON fragment from a peer',
    right: 'full',
    parameters: [...parameters('path', { from: Sender.entries.from }, sender), ...md5],
  },
  uploadsRpc: rpc(uploadsService, "A watcher's other calls"),
  meshFilesRpc: rpc(filesService, 'Read many small files in one request'),
  meshRpc: rpc(meshService, "A peer's other calls"),
  meshMembersRpc: rpc(membersService, 'Join the mesh, or retire a member'),
  meshCallsRpc: rpc(callsService, 'Pass a call on to another node, or use the outbox'),
} satisfies Record<string, Route>;
