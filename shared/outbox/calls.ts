import { randomUUID } from 'node:crypto';
import { DropmeshError, hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { isSilence } from '../http/client/client.ts';
import type { PackedCall } from '../http/client/rpc.ts';
import type { Uses } from '../mesh/context.ts';
import { asBuffer } from '../protocol/msgpack.ts';
import { callIdHeader } from '../protocol/service.ts';
import type { Failure, Message } from './messages.ts';
import type { Target } from './target.ts';

export function messageOfCall(node: string, { service, method, input }: PackedCall): Message {
  return { _id: randomUUID(), target: `node:${node}`, topic: `${service}.${method}`, body: asBuffer(input) };
}

function failureOf(error: unknown): Failure {
  if (!(error instanceof DropmeshError)) throw error;
  return {
    message: error.message,
    away: isSilence(error) || hasCode(error, 'busy', 'store_unavailable', 'peer_disabled'),
  };
}

/** Delivers saved calls to the members that they are for. */
export function callTarget(node: Uses<'peers'>): Target {
  return {
    batch: limits.outboxCalls,
    deliver(store, target, messages, signal) {
      const deliver = async ({ _id, topic, body: input }: Message): Promise<undefined> => {
        const [service = '', method = ''] = topic.split('.');
        const link = node.peers.linkByName(store, target.slice('node:'.length), signal);
        await link.call({ service, method, input }, { headers: { [callIdHeader]: _id } }, 'outbox');
      };
      return Promise.all(messages.map((message) => deliver(message).catch(failureOf)));
    },
  };
}
