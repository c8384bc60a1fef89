import { DropmeshError, messageOf } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { check } from '../../base/values.ts';
import type { Actor } from '../../protocol/audit.ts';
import { fromMsgpack, msgpackType, toMsgpack } from '../../protocol/msgpack.ts';
import type { Right } from '../../protocol/service.ts';
import {
  callIdHeader,
  type Handlers,
  isOwnService,
  pathOfCall,
  type Service,
  type ServiceCall,
} from '../../protocol/service.ts';
import type { Access, Caller } from './access.ts';
import type { App, HttpContext, RequestContext } from './app.ts';
import { createApp } from './app.ts';
import { withBody } from './body.ts';

/** Few handlers ask for the id or the signal, and a signal is costly to make. */
class IncomingCall implements ServiceCall {
  readonly right: Right;
  readonly producers: Caller['producers'];
  readonly prefix: Caller['prefix'];
  readonly #c: RequestContext;
  readonly #caller: Caller;

  constructor(c: RequestContext, caller: Caller, right: Right) {
    this.right = caller.can.includes('full') ? 'full' : right;
    this.producers = caller.producers;
    this.prefix = caller.prefix;
    this.#c = c;
    this.#caller = caller;
  }

  static actorOf(call: IncomingCall, access: Access): Actor {
    return access.actorOf(call.#c, call.#caller);
  }

  get id(): string | undefined {
    return this.#c.req.header(callIdHeader);
  }

  get signal(): AbortSignal {
    return this.#c.req.raw.signal;
  }
}

/** Who makes a call that `serveService` has handed out. Plug-ins are not told. */
export function actorOfCall({ access }: HttpContext, call: ServiceCall): Actor {
  return IncomingCall.actorOf(call as IncomingCall, access);
}

function encodeResult(result: unknown, isStrict: boolean): Buffer<ArrayBuffer> {
  try {
    return toMsgpack(result, isStrict);
  } catch (cause) {
    throw new DropmeshError('internal', `the method ran, but ${messageOf(cause)}`, cause);
  }
}

export function serveService<S extends Service>(
  node: HttpContext,
  service: S,
  handlers: Handlers<S>,
  app = createApp(node.log, node.access),
): App {
  const { right = 'full', scoped } = service;
  const isStrict = !isOwnService(service.name);
  const demand = { right, scoped };
  const rules = { maxBytes: limits.rpcBodyBytes, peer: right === 'full' };
  for (const [name, { input, output, timer }] of Object.entries(service.methods)) {
    const handle = (handlers[name] as (input: unknown, call: ServiceCall) => unknown).bind(handlers);
    const timed = node.metrics.serviceTimer(service.name, name, timer);
    const serve = (c: RequestContext, caller: Caller): Promise<Response> => {
      const call = new IncomingCall(c, caller, right);
      return withBody(c, node.budget, rules, async (body) => {
        const result = await timed(() => handle(input && check(input, fromMsgpack(body)), call));
        return new Response(encodeResult(output && result, isStrict), { headers: { 'content-type': msgpackType } });
      });
    };
    app.post(pathOfCall(service.name, name), (c) => {
      const caller = node.access.admit(c, demand);
      return caller instanceof Promise ? caller.then((known) => serve(c, known)) : serve(c, caller);
    });
  }
  return app;
}
