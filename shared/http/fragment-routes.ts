import { sum } from '../collections.ts';
import { DropmeshError } from '../errors.ts';
import { GroupCommit } from '../group-commit.ts';
import { limits } from '../limits.ts';
import type { NodeContext } from '../node.ts';
import { batchType, decodeBatch, isBatch } from '../protocol/batch.ts';
import type { Part } from '../protocol/fragment.ts';
import { decodeHexEnvelope } from '../protocol/hex-envelope.ts';
import { decodeJsonFragment } from '../protocol/json-fragment.ts';
import type { Reply } from '../protocol/reply.ts';
import { checkProducer } from './access.ts';
import { classify, errorHeaders, type RequestContext } from './app.ts';
import { withBody } from './body.ts';

/** What /ingest and /sync-receive do differently. `Options` is what a request says beside its body. */
export interface Intake<Options> {
  right: 'send' | 'full';
  options(c: RequestContext): Options;
  verify?(part: Part): void;
  store(parts: Part[], options: Options): Promise<Reply>;
}

/** A fragment's objects take a few KiB, however few its bytes. At this rate the fullest batch fits the peers' room. */
const heapPerFragment = Math.floor(limits.peerReserveBytes / (limits.batchFragments + limits.page));

type Route = (c: RequestContext) => Promise<Response>;

/** The way from any of the three wire formats to `intake.store`. */
export function fragmentRoutes<Options>(node: NodeContext, intake: Intake<Options>): { native: Route; hex: Route } {
  // What a peer took must be taken here too, or it would be stuck in that peer's backlog.
  const maxFragmentBytes = intake.right === 'full' ? limits.fragmentBytes : node.settings.maxFragmentBytes;
  const singles = new GroupCommit<Part, Reply>();

  /** A lone fragment shares its journal writes with others that wait, and its outcome becomes the status. */
  async function storeOne(part: Part, options: Options): Promise<Reply> {
    const { result, position } = await singles.join(JSON.stringify(options), part, (all) => intake.store(all, options));
    const files = result.files.slice(position, position + 1);
    const error = files[0]?.error;
    if (error) throw new DropmeshError(error.code, error.message);
    return { ...result, files };
  }

  function receive(c: RequestContext, decode: (body: Buffer) => Part | Part[]): Promise<Reply> {
    const caller = node.access.admit(c, intake.right);
    const options = intake.options(c);
    const rules = { maxBytes: limits.bodyBytes, peer: intake.right === 'full', recycle: true };
    return withBody(c, node.budget, rules, (body, claim) => {
      const decoded = decode(body);
      for (const part of [decoded].flat()) checkProducer(caller, part.head.producer);
      if (!Array.isArray(decoded)) return storeOne(decoded, options);
      claim(heapPerFragment * sum(decoded, (part) => Math.max(part.fragments.length, 1)));
      for (const part of decoded) intake.verify?.(part);
      return intake.store(decoded, options);
    });
  }

  return {
    async native(c) {
      const reply = await receive(c, (body) => {
        const batch = isBatch(body) || c.req.header('content-type') === batchType;
        return (batch ? decodeBatch : decodeJsonFragment)(body, maxFragmentBytes);
      });
      return c.json(reply);
    },
    async hex(c) {
      try {
        await receive(c, (body) => decodeHexEnvelope(body, c.req.param('md5') ?? '', maxFragmentBytes));
        return c.text('OK');
      } catch (cause) {
        // These clients expect exactly KO, so the cause goes in a header.
        const error = classify(cause, node.log);
        return c.text('KO', error.status, {
          ...errorHeaders(error),
          'dropmesh-error': `${error.code}: ${error.message}`,
        });
      }
    },
  };
}
