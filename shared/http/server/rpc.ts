import { DropmeshError, messageOf } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { check } from '../../base/values.ts';
import { fromMsgpack, msgpackType, toMsgpack } from '../../protocol/msgpack.ts';
import { callIdHeader, type Handlers, pathOfCall, type Service, type ServiceCall } from '../../protocol/service.ts';
import type { Caller } from './access.ts';
import type { App, HttpContext, RequestContext } from './app.ts';
import { createApp } from './app.ts';
import { withBody } from './body.ts';

/** Few handlers ask for the id or the signal, and a signal is costly to make. */
class IncomingCall implements ServiceCall {
  readonly right: Caller['right'];
  readonly producers: Caller['producers'];
  readonly #c: RequestContext;

  constructor(c: RequestContext, { right, producers }: Caller) {
    this.right = right;
    this.producers = producers;
    this.#c = c;
  }

  get id(): string | undefined {
    return this.#c.req.header(callIdHeader);
  }

  get signal(): AbortSignal {
    return this.#c.req.raw.signal;
  }
}

function encodeResult(result: unknown): Buffer<ArrayBuffer> {
  try {
    return toMsgpack(result);
  } catch (cause) {
    throw new DropmeshError('internal', `the method ran, but ${messageOf(cause)}`, cause);
  }
}

export function serveService<S extends Service>(
  node: HttpContext,
  service: S,
  handlers: Handlers<S>,
  app = createApp(node.log),
): App {
  const { right = 'full' } = service;
  const rules = { maxBytes: limits.rpcBodyBytes, peer: right === 'full' };
  for (const [name, { input, output, timer }] of Object.entries(service.methods)) {
    const handle = (handlers[name] as (input: unknown, call: ServiceCall) => unknown).bind(handlers);
    const timed = node.metrics.serviceTimer(service.name, name, timer);
    app.post(pathOfCall(service.name, name), (c) => {
      const call = new IncomingCall(c, node.access.admit(c, right));
      return withBody(c, node.budget, rules, async (body) => {
        const result = await timed(() => handle(input && check(input, fromMsgpack(body)), call));
        return new Response(encodeResult(output && result), { headers: { 'content-type': msgpackType } });
      });
    });
  }
  return app;
}
