import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { isBrokenConnection } from '../../../shared/base/errors.ts';

test('a write to a server that has just hung up is a broken connection', async () => {
  const server = createServer((socket) => socket.end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const socket = connect(server.address().port, '127.0.0.1').resume();
  socket.on('finish', () => socket.write('late'));
  const [error] = await once(socket, 'error');
  expect([error.code, error.syscall, isBrokenConnection(error)]).toEqual(['EPIPE', undefined, true]);
});
