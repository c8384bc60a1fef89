import { KeyList, KeyName, KeyRequest, NewKey, RevokedKey, Session } from '../access-keys.ts';
import { AuditPage, AuditQuery } from '../audit.ts';
import type { Route } from './route.ts';
import { json, parameters, query } from './route.ts';

export const accessRoutes = {
  getSession: {
    method: 'get',
    path: '/session',
    summary: 'Tell who asks, and what they may do',
    right: 'any',
    scoped: true,
    replies: { 200: ['The token or key of this request.', json(Session)] },
  },
  signIn: {
    method: 'post',
    path: '/session',
    summary: "Get a cookie that stands for this request's token or key",
    right: 'any',
    scoped: true,
    replies: { 204: ['The cookie works on every node for 12 hours.'] },
  },
  signOut: {
    method: 'delete',
    path: '/session',
    summary: 'Have the browser drop that cookie',
    right: null,
    replies: { 204: ['It is told to.'] },
  },
  addKey: {
    method: 'post',
    path: '/keys',
    summary: 'Make a key',
    right: 'admin',
    scoped: true,
    body: json(KeyRequest),
    replies: { 201: ['The key with its secret, which is never shown again.', json(NewKey)] },
  },
  listKeys: {
    method: 'get',
    path: '/keys',
    summary: 'List the keys',
    right: 'admin',
    scoped: true,
    replies: { 200: ['Every key, the oldest first.', json(KeyList)] },
  },
  revokeKey: {
    method: 'delete',
    path: '/keys/{name}',
    summary: 'Revoke a key, and those that were made with it',
    right: 'admin',
    scoped: true,
    parameters: parameters('path', { name: KeyName }, { name: "The key's name." }),
    replies: { 200: ['The key as it now is.', json(RevokedKey)] },
  },
  getAudit: {
    method: 'get',
    path: '/audit',
    summary: "Read all nodes' audit logs as one",
    right: 'admin',
    scoped: true,
    query: query(AuditQuery, {
      producer: "Only about this producer's files.",
      prefix: 'Only about files whose name starts with this.',
      key: 'Only what this key did.',
      action: 'Only this action.',
      since: 'At or after this moment.',
      order: 'Which rows come first.',
      limit: 'At most this many.',
      cursor: "The previous page's `next`.",
    }),
    replies: { 200: ['One page. It may be empty although `next` is not null.', json(AuditPage)] },
  },
} satisfies Record<string, Route>;
