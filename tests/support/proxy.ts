import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';

async function listening(server, details) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => void server.close().closeAllConnections();
  return Object.assign(details, { url: `http://127.0.0.1:${server.address().port}`, close });
}

function pass(incoming, outgoing, port, path) {
  const { method, headers } = incoming;
  const upstream = request({ host: '127.0.0.1', port, path, method, headers }, (reply) =>
    reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
  );
  incoming.pipe(upstream.on('error', () => outgoing.destroy()));
}

export const refusals = {
  413: (_incoming, outgoing) => outgoing.writeHead(413).end('<h1>Request Entity Too Large</h1>'),
  'a cut': (incoming) => incoming.socket.destroy(),
  silence: (incoming) => incoming.resume(),
};

/** A reverse proxy that takes no body over `maxBytes`. */
export function limitingProxy(target, maxBytes, refusal = 413) {
  const proxy = { refused: 0 };
  const server = createServer((incoming, outgoing) => {
    if (Number(incoming.headers['content-length'] ?? 0) <= maxBytes)
      return pass(incoming, outgoing, new URL(target).port, incoming.url);
    proxy.refused++;
    refusals[refusal](incoming, outgoing);
  });
  return listening(server, proxy);
}

/** A forward proxy that takes every name for 127.0.0.1. `seen` has each request's host, or `CONNECT` and that. */
export function forwardProxy(credentials?) {
  const proxy = { seen: [] };
  const admits = ({ headers }) => !credentials || headers['proxy-authorization'] === `Basic ${btoa(credentials)}`;
  const server = createServer((incoming, outgoing) => {
    if (!admits(incoming)) return outgoing.writeHead(407).end();
    const { hostname, port, pathname, search } = new URL(incoming.url);
    proxy.seen.push(hostname);
    pass(incoming, outgoing, port, pathname + search);
  });
  server.on('connect', (incoming, near) => {
    const [host, port] = incoming.url.split(':');
    if (!admits(incoming)) return near.end('HTTP/1.1 407 No\r\n\r\n');
    proxy.seen.push(`CONNECT ${host}`);
    const far = connect(port, '127.0.0.1', () => near.write('HTTP/1.1 200 OK\r\n\r\n'));
    far
      .on('error', () => near.destroy())
      .pipe(near.on('error', () => far.destroy()))
      .pipe(far);
  });
  return listening(server, proxy);
}
