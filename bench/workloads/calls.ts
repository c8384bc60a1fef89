import { once } from 'node:events';
import { connect } from 'node:net';
import { fileURLToPath } from 'node:url';
import { ofetch } from 'ofetch';
import * as v from 'valibot';
import { DropmeshClient } from '../../client/index.ts';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import { type Figure, median } from '../figures.ts';
import { type Lab, timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import type { Workload } from './workload.ts';

const inFlight = 50;
const order = { id: 7, name: 'scans/2026/page-0007.tiff', tags: ['invoice', 'north'] };
const Order = v.object({ id: v.number(), name: v.string(), tags: v.array(v.string()) });
const echo = { name: 'echo', methods: { echo: { input: Order, output: Order } } };

const fileOf = (name: string): string => fileURLToPath(new URL(`../peers/${name}`, import.meta.url));

type Call = () => Promise<unknown>;

async function rate(count: number, callers: Call[]): Promise<number> {
  const flood = (left: number): Promise<unknown> =>
    Promise.all(
      callers.map(async (call) => {
        while (left-- > 0) await call();
      }),
    );
  await flood(count / 2);
  return count / (await timed(() => flood(count)));
}

/** A caller that costs next to nothing, so that the figure is the server's alone. */
function bareCaller(lab: Lab, url: string, body: Buffer): Call {
  const { port, pathname } = new URL(url);
  const socket = connect({ host: '127.0.0.1', port: Number(port), noDelay: true });
  lab.onClose(() => socket.destroy());
  const head = `POST ${pathname} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length: ${body.length}\r\n\r\n`;
  const request = Buffer.concat([Buffer.from(head), body]);
  return async () => {
    socket.write(request);
    const [reply] = (await once(socket, 'data')) as [Buffer];
    if (!reply.subarray(-body.length).equals(body)) throw new Error(`a call got ${reply}`);
  };
}

async function measure(
  lab: Lab,
  count: number,
  url: string,
  body: Buffer,
  ask: () => Promise<typeof order>,
): Promise<Figure[]> {
  const call: Call = async () => (await ask()).name === order.name || Promise.reject(new Error('a wrong echo'));
  const whole = await rate(count, Array(inFlight).fill(call));
  const seconds: number[] = [];
  for (let i = 0; i < count / 10; i++) seconds.push(await timed(call));
  const callers = Array.from({ length: inFlight }, () => bareCaller(lab, url, body));
  return [
    { row: 'Service calls, a second', value: whole },
    { row: 'One service call, µs', value: 1e6 * median(seconds) },
    { row: 'Service calls from bare sockets, a second', value: await rate(3 * count, callers) },
  ];
}

export const calls: Workload = (_folder, { count = 20_000 }) => ({
  async dropmesh(lab) {
    const [{ url }] = (await Dropmesh.start(lab, ['--plugin', fileOf('echo.mjs')])).nodes;
    const client = new DropmeshClient({ url }).service(echo);
    return measure(lab, count, `${url}/rpc/echo/echo`, toMsgpack(order), () => client.echo(order));
  },
  async hono(lab) {
    const port = await reservePort();
    const url = `http://127.0.0.1:${port}/echo`;
    lab.start(process.execPath, [fileOf('hono.mjs'), port]);
    const ask = (): Promise<typeof order> => ofetch(url, { method: 'POST', body: order });
    await until('Hono listens', ask);
    return measure(lab, count, url, Buffer.from(JSON.stringify(order)), ask);
  },
});
