import type { Socket } from 'node:net';
import { Counter, type Registry } from 'prom-client';

/** Counts the bytes of incoming connections. Sockets keep the sums, which are read at a scrape and when they close. */
export class Traffic {
  readonly #open = new Map<Socket, { received: number; sent: number }>();
  readonly #bytes: Counter<'direction'>;

  constructor(registry: Registry) {
    this.#bytes = new Counter({
      name: 'dropmesh_http_bytes_total',
      help: 'Bytes received from and sent to callers, headers included.',
      labelNames: ['direction'],
      registers: [registry],
      collect: () => {
        for (const socket of this.#open.keys()) this.#count(socket);
      },
    });
  }

  follow(socket: Socket): void {
    if (this.#open.has(socket) || socket.destroyed) return;
    this.#open.set(socket, { received: 0, sent: 0 });
    socket.once('close', () => {
      this.#count(socket);
      this.#open.delete(socket);
    });
  }

  #count(socket: Socket): void {
    const counted = this.#open.get(socket);
    if (!counted) return;
    const now = { received: socket.bytesRead, sent: socket.bytesWritten };
    for (const direction of ['received', 'sent'] as const) {
      // bytesWritten includes what is queued, so it falls when a connection is cut.
      if (!(now[direction] > counted[direction])) continue;
      this.#bytes.inc({ direction }, now[direction] - counted[direction]);
      counted[direction] = now[direction];
    }
  }
}
