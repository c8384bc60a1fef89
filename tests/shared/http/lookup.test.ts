import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { Client } from '../../../shared/http/client/client.ts';
import { sharedLookup } from '../../../shared/http/client/transport.ts';
import { reservePort } from '../../support/ports.ts';

test('callers share the running lookup of a name, and its answer is not kept', () => {
  const [running, answers] = [[], []];
  const lookup = sharedLookup((name, _options, answer) => running.push({ name, answer }));
  const ask = (name) => lookup(name, {}, (error, address) => answers.push([name, error ?? address]));
  for (const name of ['dead', 'dead', 'live']) ask(name);
  running[1].answer(null, '127.0.0.1', 4);
  running[0].answer('failed');
  ask('dead');
  expect(running.map(({ name }) => name)).toEqual(['dead', 'live', 'dead']);
  expect(answers.join(' ')).toBe('live,127.0.0.1 dead,failed dead,failed');
});

test('simultaneous calls reach a node by its name', async () => {
  const port = await reservePort();
  const server = createServer((_, response) => response.setHeader('connection', 'close').end('here'));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => once(server.close(), 'close'));
  const calls = [1, 2, 3].map(() => new Client().post(`http://localhost:${port}`, '/'));
  expect((await Promise.all(calls)).map(String)).toEqual(['here', 'here', 'here']);
});
