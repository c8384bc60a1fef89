import { limits } from '../limits.ts';
import type { NodeContext } from '../node.ts';
import type { Input, Output, Service } from '../protocol/service.ts';
import { check } from '../values.ts';
import type { Caller } from './access.ts';
import type { App } from './app.ts';
import { withBody } from './body.ts';
import { fromMsgpack, msgpackType, toMsgpack } from './msgpack.ts';

export type Handlers<S extends Service> = {
  [M in keyof S['methods']]: (input: Input<S, M>, caller: Caller) => Promise<Output<S, M>>;
};

export function serveService<S extends Service>(app: App, node: NodeContext, service: S, handlers: Handlers<S>): void {
  for (const [name, { input }] of Object.entries(service.methods)) {
    app.post(`/rpc/${service.name}/${name}`, (c) => {
      const caller = node.access.admit(c, service.right);
      return withBody(
        c,
        node.budget,
        { maxBytes: limits.rpcBodyBytes, peer: service.right === 'full' },
        async (body) => {
          const output = await handlers[name as keyof S['methods']](check(input, fromMsgpack(body)), caller);
          return c.body(toMsgpack(output), 200, { 'content-type': msgpackType });
        },
      );
    });
  }
}
