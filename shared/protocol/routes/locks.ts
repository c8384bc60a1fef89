import { Lock, LockName, LockRequest, LockState, locksService, RenewRequest, UnlockQuery } from '../locks-service.ts';
import { json, parameters, query, type Route } from './route.ts';
import { rpc } from './transfer.ts';

const place = { path: '/locks/{node}/{key}', pattern: '/locks/:node/:key{.+}' };
const name = parameters('path', LockName.entries, {
  node: 'The node in whose store the lock lives.',
  key: 'Any text.',
});

export const lockRoutes = {
  lock: {
    method: 'post',
    ...place,
    summary: 'Take a lock, or enter it again',
    right: 'admin',
    parameters: name,
    body: json(LockRequest),
    replies: {
      200: ['The grant. If another owner still has the lock after the wait, the code is `locked`.', json(Lock)],
    },
  },
  getLock: {
    method: 'get',
    ...place,
    summary: 'Show who holds a lock',
    right: 'read',
    parameters: name,
    replies: { 200: ['The holder. While the lock is free, `owner` is null.', json(LockState)] },
  },
  renewLock: {
    method: 'put',
    ...place,
    summary: 'Renew a grant',
    right: 'admin',
    parameters: name,
    body: json(RenewRequest),
    replies: { 200: ['The grant. If it has ended, the code is `not_holder`.', json(Lock)] },
  },
  unlock: {
    method: 'delete',
    ...place,
    summary: 'Leave a lock once',
    right: 'admin',
    parameters: name,
    query: query(UnlockQuery, {
      owner: "The grant's owner.",
      fence: "The grant's fence.",
      requestId: 'A request that is repeated with the same one counts once.',
    }),
    replies: { 200: ['The lock as it now is.', json(LockState)] },
  },
  meshLocksRpc: rpc(locksService, "Pass a request on to a lock's home"),
} satisfies Record<string, Route>;
