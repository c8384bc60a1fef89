import { sum } from '../../base/arrays.ts';
import { DropmeshError } from '../../base/errors.ts';
import { GroupCommit } from '../../base/group-commit.ts';
import { limits } from '../../base/limits.ts';
import { batchType, decodeBatch, decodeItems, isBatch, type Rejection } from '../../protocol/batch.ts';
import type { Part } from '../../protocol/fragment.ts';
import { decodeHexEnvelope, decodeJsonFragment } from '../../protocol/json-fragment.ts';
import type { Outcome, Reply } from '../../protocol/reply.ts';
import type { Route } from '../../protocol/routes/route.ts';
import type { Right } from '../../protocol/service.ts';
import type { Caller } from './access.ts';
import { checkProducer, checkSendable } from './access.ts';
import {
  type App,
  classify,
  errorHeaders,
  type HttpContext,
  noteIfRefusal,
  patternOf,
  type RequestContext,
} from './app.ts';
import { withBody } from './body.ts';

/** What /ingest and /sync-receive do differently. `Options` is what a request says beside its body. */
export interface Intake<Options> {
  native: Route;
  hex: Route;
  maxFragmentBytes: number;
  options(c: RequestContext): Options;
  verify?(part: Part): void;
  store(parts: Part[], options: Options): Promise<Reply>;
}

/** A fragment's objects take a few KiB, however few its bytes. At this rate the fullest batch fits the peers' room. */
const heapPerFragment = Math.floor(limits.peerReserveBytes / (limits.batchFragments + limits.page));

function isPart(item: Part | Rejection): item is Part {
  return !('error' in item);
}

/** The way from any of the three wire formats to `intake.store`. */
export function serveFragments<Options>(node: HttpContext, app: App, intake: Intake<Options>): void {
  const { maxFragmentBytes } = intake;
  const right = intake.native.right as Right;
  const demand = { right, scoped: intake.native.scoped };
  const singles = new GroupCommit<Part, Reply>();

  /** A lone fragment shares its journal writes with others that wait, and its outcome becomes the status. */
  async function storeOne(part: Part, options: Options): Promise<Reply> {
    const { result, position } = await singles.join(JSON.stringify(options), part, (all) => intake.store(all, options));
    const files = result.files.slice(position, position + 1);
    const error = files[0]?.error;
    if (error) throw new DropmeshError(error.code, error.message);
    return { ...result, files };
  }

  /** Stores the good files of a batch. One that has none is refused as a whole. */
  async function storeMany(items: (Part | Rejection)[], options: Options): Promise<Reply> {
    const parts = items.filter(isPart);
    const rejection = items.find((item) => 'error' in item);
    if (rejection && parts.length === 0) throw rejection.error;
    const reply = await intake.store(parts, options);
    const stored = reply.files.values();
    const files = items.map(
      (item): Outcome =>
        isPart(item) ? (stored.next().value as Outcome) : { id: item.id, state: 'receiving', error: item.error.body },
    );
    return { ...reply, files };
  }

  /** A name outside a key's prefix fails alone, as one stray file in a drop folder must not hold up the rest. */
  function ifSendable(c: RequestContext, caller: Caller, item: Part | Rejection): Part | Rejection {
    try {
      if (isPart(item)) checkSendable(caller, item.head);
      return item;
    } catch (error) {
      noteIfRefusal(c, error as DropmeshError, node.access);
      return { id: item.id, error: error as DropmeshError };
    }
  }

  async function receive(
    c: RequestContext,
    caller: Caller,
    decode: (body: Buffer) => Part | (Part | Rejection)[],
  ): Promise<Reply> {
    const options = intake.options(c);
    const rules = { maxBytes: limits.bodyBytes, peer: right === 'full', recycle: true };
    return withBody(c, node.budget, rules, (body, reserve) => {
      const decoded = decode(body);
      const parts = [decoded].flat().filter(isPart);
      for (const part of parts) checkProducer(caller, part.head.producer);
      if (!Array.isArray(decoded)) {
        checkSendable(caller, decoded.head);
        return storeOne(decoded, options);
      }
      reserve(heapPerFragment * sum(parts, (part) => Math.max(part.fragments.length, 1)));
      return storeMany(caller.prefix ? decoded.map((item) => ifSendable(c, caller, item)) : decoded, options);
    });
  }

  app
    .post(patternOf(intake.native), async (c) => {
      const reply = await receive(c, await node.access.admit(c, demand), (body) => {
        const batch = isBatch(body) || c.req.header('content-type') === batchType;
        if (!batch) return decodeJsonFragment(body, maxFragmentBytes);
        // A peer takes an outcome's error for final, and sends a refused batch again: its bytes were good when it left.
        return right === 'full' ? decodeBatch(body) : decodeItems(body, maxFragmentBytes, intake.verify);
      });
      return c.json(reply);
    })
    .post(patternOf(intake.hex), async (c) => {
      try {
        const caller = await node.access.admitHex(c, demand);
        await receive(c, caller, (body) => decodeHexEnvelope(body, c.req.param('md5') ?? '', maxFragmentBytes));
        return c.text('OK');
      } catch (cause) {
        // These clients expect exactly KO, so the cause goes in a header.
        const error = classify(cause, node.log);
        noteIfRefusal(c, error, node.access);
        return c.text('KO', error.status, {
          ...errorHeaders(c, error),
          'dropmesh-error': `${error.code}: ${error.message}`,
        });
      }
    });
}
