import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { Transform } from 'node:stream';
import { onTestFinished } from 'vitest';

/**
 * Restarts an in-process node behind a relay to its MongoDB. Resolves with `hold`, which keeps the next command that
 * matches a pattern from MongoDB until `release` is called, or `reset` breaks its connection. The pattern sees the BSON
 * from the command's name on.
 */
export async function gateStore(node, settings = {}) {
  const uri = new URL(node.ownUri);
  const { port } = uri;
  let trap: { pattern: RegExp; spring: (release: () => void, reset: () => void) => void } | undefined;
  const server = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    const gate = new Transform({
      transform(chunk, _encoding, done) {
        const pass = () => done(null, chunk);
        // The name follows the message's header, its flags, the section's kind, and a BSON length and type.
        if (!trap?.pattern.test(chunk.toString('latin1', 26))) return pass();
        trap.spring(pass, () => near.resetAndDestroy());
        trap = undefined;
      },
    });
    near.pipe(gate).pipe(far).pipe(near);
    near.on('error', () => undefined).on('close', () => far.destroy());
    far.on('error', () => undefined).on('close', () => near.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => node.configure().finally(() => server.close()));
  uri.port = server.address().port;
  await node.configure({ ...settings, uri: uri.href });

  return (pattern) => {
    const held = {};
    held.reached = new Promise((resolve) => {
      const spring = (release, reset) => {
        Object.assign(held, { release, reset });
        resolve();
      };
      trap = { pattern, spring };
    });
    return held;
  };
}
