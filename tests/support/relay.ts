import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { segmentHeader } from '../../shared/protocol/segments.ts';
import { reservePort } from './ports.ts';

/**
 * Stands between a caller and a node. `intercept({ path, body }, forward)` may wait, look, or change the reply that
 * `forward()` gives; if it returns nothing or throws, the connection is cut.
 */
export class Relay {
  intercept = (_request, forward) => forward();

  static async start(target) {
    const relay = new Relay();
    const port = await reservePort();
    relay.url = `http://127.0.0.1:${port}`;
    relay.server = createServer((request, response) =>
      relay.#relay(target, request, response).catch(() => response.destroy()),
    );
    relay.server.keepAliveTimeout = 0;
    await once(relay.server.listen(port, '127.0.0.1'), 'listening');
    return relay;
  }

  async #relay(target, request, response) {
    const { method, url: path } = request;
    const body = await buffer(request);
    const headers = Object.entries(request.headers).filter(([name]) =>
      ['content-type', 'authorization', segmentHeader].includes(name),
    );
    const reply = await this.intercept({ path, body }, async () => {
      const answer = await fetch(target + path, { method, headers, body: body.length > 0 ? body : undefined });
      return { status: answer.status, body: Buffer.from(await answer.arrayBuffer()) };
    });
    if (reply) response.writeHead(reply.status).end(reply.body);
    else response.destroy();
  }

  close() {
    this.server.closeAllConnections();
    return once(this.server.close(), 'close');
  }
}
