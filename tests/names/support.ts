import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { S3Client } from '@aws-sdk/client-s3';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { refuseInXml } from '../../functions/s3/errors.ts';
import { createS3 } from '../../functions/s3/index.ts';
import { listenerFor } from '../../node/server.ts';
import { clientOf } from '../access/support.ts';

export const oddNames = [
  'a b+c.txt',
  '100% #1?.txt',
  '%2F%41',
  'q&a <b>"it\'s".txt',
  'line\nfeed\r\ttab',
  'bell\x07\x1b\x7f',
  'cafe\u0301',
  'caf\u00e9',
  '\uff5e',
  '\u{1f9ec}',
  'back\\slash:colon',
  ' edges ',
];

/** MessagePack's decoder reads text of over 200 bytes in another way, and peers list names in MessagePack. */
export const longBomName = '\ufeffbom'.padEnd(220, '-');

/** Unlike `text()`, it keeps a byte order mark. */
export const textAt = async (url) => Buffer.from(await (await fetch(url)).arrayBuffer()).toString();

export const inByteOrder = (names) => names.toSorted((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));

export const store = (node, filename, body = filename, options = {}) =>
  clientOf(node).put(body, { producer: 'p1', filename, ...options });

/** Gives each of these in-process nodes an `s3Url`. */
export function useS3(...nodes) {
  for (const node of nodes) {
    const apps = new WeakMap();
    const server = createServer(
      listenerFor((request, env) => {
        if (!apps.has(node.context)) apps.set(node.context, createS3(node.context));
        return apps.get(node.context).fetch(request, env);
      }, refuseInXml),
    );
    // After a stall, the idle timer would cut a connection whose next request is already on its way.
    server.keepAliveTimeout = 0;
    beforeAll(async () => {
      await once(server.listen(0, '127.0.0.1'), 'listening');
      node.s3Url = `http://127.0.0.1:${server.address().port}`;
    });
    afterAll(() => void server.close().closeAllConnections());
  }
}

export function s3Of({ s3Url }, accessKeyId = 'any', secretAccessKey = 'any', options = {}) {
  const credentials = { accessKeyId, secretAccessKey };
  const settings = { endpoint: s3Url, region: 'us-east-1', credentials, forcePathStyle: true, maxAttempts: 1 };
  const client = new S3Client({ ...settings, ...options });
  onTestFinished(() => client.destroy());
  return client;
}

/** As `[status, code]`. */
export function failureOf(call) {
  return call.then(
    () => 'no failure',
    (error) => [error.$metadata?.httpStatusCode, error.name],
  );
}

/** Sends the path as it is, where fetch would take `..` out. */
export async function getRaw(url, path, options = {}) {
  const [response] = await once(request(url, { path, ...options }).end(), 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

export const linksIn = (page) => [...page.matchAll(/href="\.\/(.*?)"/g)].map(([, href]) => decodeURIComponent(href));
