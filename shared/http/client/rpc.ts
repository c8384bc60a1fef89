import PQueue from 'p-queue';
import { DropmeshError, messageOf } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { check } from '../../base/values.ts';
import { fromMsgpack, toMsgpack } from '../../protocol/msgpack.ts';
import type { Method, Received, Sent, Service } from '../../protocol/service.ts';
import { isOwnService } from '../../protocol/service.ts';

export interface CallOptions {
  /** The node that is to run the call. By default it is the one that the client talks to. */
  node?: string;
  timeoutMs?: number;
  /** Ends the call, which then fails with the signal's reason. */
  signal?: AbortSignal;
  /** Hears of a `forget` call that failed. */
  onError?: (error: Error) => void;
}

type Arguments<Input> = undefined extends Input
  ? [input?: Input, options?: CallOptions]
  : [input: Input, options?: CallOptions];

export type ServiceClient<S extends Service> = {
  [K in keyof S['methods']]: (
    ...args: Arguments<Sent<S['methods'][K], 'input'>>
  ) => Promise<Received<S['methods'][K], 'output'>>;
};

/** A call with its argument encoded, as it is sent, passed on and saved. */
export interface PackedCall {
  service: string;
  method: string;
  input: Uint8Array;
}

/** Brings a call to its target and resolves with the encoded result, or saves it in an outbox if it is `durable`. */
export type Carrier = (call: PackedCall, options: CallOptions, durable: boolean) => Promise<Uint8Array>;

let unawaited: PQueue | undefined;

/** Resolves once the call is on its way, so a caller that outruns its target is slowed and not buffered. */
async function forget(send: () => Promise<unknown>, { onError }: CallOptions): Promise<undefined> {
  unawaited ??= new PQueue({ concurrency: limits.forgottenCalls });
  await new Promise<void>((started) => {
    unawaited?.add(() => {
      started();
      return send().catch((error) => onError?.(error));
    });
  });
}

function resultOf({ service, method }: PackedCall, { output }: Method, reply: Uint8Array): unknown {
  try {
    return output && check(output, fromMsgpack(reply));
  } catch (cause) {
    const message = `the result of ${service}.${method} does not fit its declaration: ${messageOf(cause)}`;
    throw new DropmeshError('bad_reply', message, cause);
  }
}

export function serviceClient<S extends Service>(service: S, carry: Carrier, defaults?: CallOptions): ServiceClient<S> {
  const isStrict = !isOwnService(service.name);
  const methods = Object.entries(service.methods).map(([name, method]) => {
    const call = async (input: unknown, own?: CallOptions): Promise<unknown> => {
      const options = { ...defaults, ...own };
      const packed = { service: service.name, method: name, input: toMsgpack(input, isStrict) };
      // No caller would be there to hear the target's complaint.
      if (method.delivery && method.input) check(method.input, fromMsgpack(packed.input));
      if (method.delivery === 'forget') return forget(() => carry(packed, options, false), options);
      return resultOf(packed, method, await carry(packed, options, method.delivery === 'outbox'));
    };
    return [name, call];
  });
  return Object.fromEntries(methods) as ServiceClient<S>;
}
