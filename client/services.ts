import type { Client } from '../shared/http/client/client.ts';
import { type CallOptions, type Carrier, type ServiceClient, serviceClient } from '../shared/http/client/rpc.ts';
import { callsService } from '../shared/protocol/calls-service.ts';
import { defineService, type Service } from '../shared/protocol/service.ts';

/** A client that calls the node at `url`, and through it any other member by name. */
export function clientOf<S extends Service>(
  service: S,
  client: Client,
  url: string,
  defaults: CallOptions,
  timeoutMs: number,
): ServiceClient<S> {
  const direct: Carrier = (call, options) =>
    client.call(url, call, { ...options, timeoutMs: options.timeoutMs ?? timeoutMs });
  const calls = serviceClient(callsService, direct);
  const carry: Carrier = async (call, options, durable) => {
    // Unless the caller names a timeout, the node applies the one that it has for that peer.
    const { node, timeoutMs } = options;
    if (durable) return calls.enqueue({ node, ...call }, options).then(() => new Uint8Array());
    return node === undefined ? direct(call, options, false) : calls.forward({ node, ...call, timeoutMs }, options);
  };
  return serviceClient(defineService(service), carry, defaults);
}
