import { KeyList, KeyName, KeyRequest, NewKey, RevokedKey } from '../access-keys.ts';
import { AuditPage, AuditQuery } from '../audit.ts';
import type { Route } from './route.ts';
import { json, parameters, query } from './route.ts';

export const accessRoutes = {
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
      limit: 'At most this many.',
      cursor: "The previous page's `next`.",
    }),
    replies: { 200: ['One page, oldest first. It may be empty although `next` is not null.', json(AuditPage)] },
  },
} satisfies Record<string, Route>;
