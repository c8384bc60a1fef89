import {
  Lock,
  LockName,
  LockRequest,
  LockState,
  locksService,
  RenewRequest,
  UnlockQuery,
} from '../locks-service.ts';
import { json, type Operation, parameters } from './route.ts';
import { rpc } from './transfer.ts';

const path = '/locks/{node}/{key}';
const name = parameters('path', LockName.entries, {
  node: 'The node in whose store the lock lives.',
  key: 'Any text.',
});

export const lockOperations: Operation[] = [
  {
    id: 'lock',
    method: 'post',
    path,
    summary: 'Take a lock, or enter it again',
    right: 'full',
    parameters: name,
    body: json(LockRequest),
    replies: {
      200: ['The grant. If another owner still has the lock after the wait, the code is `locked`.', json(Lock)],
    },
  },
  {
    id: 'getLock',
    method: 'get',
    path,
    summary: 'Show who holds a lock',
    right: 'read',
    parameters: name,
    replies: { 200: ['The holder. While the lock is free, `owner` is null.', json(LockState)] },
  },
  {
    id: 'renewLock',
    method: 'put',
    path,
    summary: 'Renew a grant',
    right: 'full',
    parameters: name,
    body: json(RenewRequest),
    replies: { 200: ['The grant. If it has ended, the code is `not_holder`.', json(Lock)] },
  },
  {
    id: 'unlock',
    method: 'delete',
    path,
    summary: 'Leave a lock once',
    right: 'full',
    parameters: [
      ...name,
      ...parameters('query', UnlockQuery.entries, {
        owner: "The grant's owner.",
        fence: "The grant's fence.",
        requestId: 'A request that is repeated with the same one counts once.',
      }),
    ],
    replies: { 200: ['The lock as it now is.', json(LockState)] },
  },
  rpc(locksService, "Pass a request on to a lock's home"),
];
