import type { Input, Output, Service } from '../protocol/service.ts';
import { check } from '../values.ts';
import { type Call, type Client, readReply } from './client.ts';
import { fromMsgpack, msgpackType, toMsgpack } from './msgpack.ts';

type CallOptions = Pick<Call, 'signal' | 'timeoutMs'>;

export type ServiceClient<S extends Service> = {
  [M in keyof S['methods']]: (input: Input<S, M>, options?: CallOptions) => Promise<Output<S, M>>;
};

export function serviceClient<S extends Service>(
  service: S,
  client: Client,
  url: string,
  defaults: CallOptions = {},
): ServiceClient<S> {
  const methods = Object.entries(service.methods).map(([name, { output }]) => {
    const method = async (input: unknown, options?: CallOptions): Promise<unknown> => {
      const call = { ...defaults, ...options, body: [toMsgpack(input)], type: msgpackType };
      const reply = await client.post(url, `/rpc/${service.name}/${name}`, call);
      return readReply(url, () => check(output, fromMsgpack(reply)));
    };
    return [name, method];
  });
  return Object.fromEntries(methods) as ServiceClient<S>;
}
