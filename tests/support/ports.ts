import { randomInt } from 'node:crypto';
import { createServer, type Server } from 'node:net';

function claim(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(undefined));
    server.listen(port, '127.0.0.1', () => resolve(server.unref()));
  });
}

/**
 * The first of `count` consecutive ports that stay this process's, even while their servers are down: a twin of each
 * is kept open, which tells other test processes to pass it over. All lie below the ports of outgoing connections.
 */
export async function reservePort(count = 1): Promise<number> {
  for (;;) {
    // 10080 is the highest of the ports that fetch and browsers refuse to call.
    const first = randomInt(10_081, 14_900);
    const ports = Array.from({ length: count }, (_, i) => first + i);
    const twins = await Promise.all(ports.map((port) => claim(port + 5000)));
    const probes = twins.every(Boolean) ? await Promise.all(ports.map(claim)) : [undefined];
    const free = probes.every(Boolean);
    const unwanted = [...probes, ...(free ? [] : twins)].filter((server) => server !== undefined);
    await Promise.all(unwanted.map((server) => new Promise((resolve) => server.close(resolve))));
    if (free) return first;
  }
}
