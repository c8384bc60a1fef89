import { lookup } from 'node:dns';
import { Agent as HttpAgent, request as httpRequest, type IncomingMessage } from 'node:http';
import { Agent as HttpsAgent, request as httpsRequest } from 'node:https';
import type { Writable } from 'node:stream';
import { sum } from '../../base/arrays.ts';
import { limits } from '../../base/limits.ts';
import { sharedLookup } from './lookup.ts';

/** Writes a body at its own pace, and ends it. */
export type Pacer = (pieces: Buffer[], request: Writable) => Promise<void>;

/** A body in pieces. It is a class because ofetch would turn a plain array into JSON. */
export class Pieces {
  readonly list: Buffer[];
  readonly pacer: Pacer | undefined;

  constructor(list: Buffer[], pacer?: Pacer) {
    this.list = list;
    this.pacer = pacer;
  }
}

/** As much of a Response as ofetch reads. */
interface Answer {
  status: number;
  body: Buffer;
  arrayBuffer(): Promise<Buffer>;
}

const kept = { keepAlive: true, timeout: limits.keepAliveMs / 2, lookup: sharedLookup(lookup) };

/** Connections that stay open between calls. A call never waits for one, or two nodes could wait for each other. */
export class Pool {
  readonly http: HttpAgent;
  readonly https: HttpsAgent;

  /** `size` is how many idle ones are kept for each URL. */
  constructor(size?: number) {
    this.http = new HttpAgent({ ...kept, maxFreeSockets: size });
    this.https = new HttpsAgent({ ...kept, maxFreeSockets: size });
  }
}

export const commonPool = new Pool();

async function readAnswer(response: IncomingMessage): Promise<Answer> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    length += chunk.length;
    if (length > limits.bodyBytes) throw new Error('the reply is too large');
    chunks.push(chunk);
  }
  const body = Buffer.concat(chunks, length);
  return { status: response.statusCode ?? 0, body, arrayBuffer: async () => body };
}

/** The fetch under ofetch. The built-in one copies each body several times; this hands the pieces to the socket. */
export function nodeFetch(
  url: string,
  init: Omit<RequestInit, 'body'> & { body?: Pieces; agent?: Pool },
): Promise<Answer> {
  const { agent: pool = commonPool } = init;
  const { list = [], pacer } = init.body ?? {};
  const secure = url.startsWith('https:');
  return new Promise((resolve, reject) => {
    const request = (secure ? httpsRequest : httpRequest)(url, {
      method: init.method,
      agent: secure ? pool.https : pool.http,
      signal: init.signal ?? undefined,
      headers: { ...Object.fromEntries(init.headers as Headers), 'content-length': sum(list, (piece) => piece.length) },
    });
    request.on('error', reject);
    request.on('response', (response) => {
      readAnswer(response)
        .then(resolve, reject)
        // A refusal may come before the body is out; the rest is then of no use to anyone.
        .finally(() => request.writableFinished || request.destroy());
    });
    if (pacer) return void pacer(list, request).catch(reject);
    request.cork();
    for (const piece of list) request.write(piece);
    request.end();
  });
}
