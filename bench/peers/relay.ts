import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { Lab } from '../lab.ts';

export interface LinkShape {
  roundTripMs: number;
  bytesPerSecond: number;
}

/** One direction of a link, which all of its connections share. */
function lane({ roundTripMs, bytesPerSecond }: LinkShape): (from: Socket, to: Socket) => void {
  let freeAt = 0;
  return (from, to) => {
    const due: { at: number; bytes: Buffer | null }[] = [];
    let queued = 0;
    const deliver = (): void => {
      while (due[0] && due[0].at <= performance.now()) {
        const { bytes } = due.shift() as (typeof due)[number];
        if (bytes) to.write(bytes);
        else to.end();
        queued -= bytes?.length ?? 0;
      }
      if (due[0]) setTimeout(deliver, due[0].at - performance.now());
      if (hasRoom()) from.resume();
    };
    // As much as TCP would have on its way.
    const hasRoom = (): boolean => queued < (bytesPerSecond * roundTripMs) / 1000;
    const send = (bytes: Buffer | null = null): void => {
      queued += bytes?.length ?? 0;
      freeAt = Math.max(freeAt, performance.now()) + (1000 * (bytes?.length ?? 0)) / bytesPerSecond;
      if (due.push({ at: freeAt + roundTripMs / 2, bytes }) === 1) deliver();
      if (!hasRoom()) from.pause();
    };
    from.on('data', send).on('end', send);
    from.on('error', () => to.destroy());
  };
}

/** A slow, long link to a URL on loopback, which need not be known yet. Resolves with the URL of its near end. */
export async function startRelay(lab: Lab, shape: LinkShape, target: () => string | undefined): Promise<string> {
  const [out, back] = [lane(shape), lane(shape)];
  const options = { noDelay: true, allowHalfOpen: true };
  const server = createServer(options, (near) => {
    const url = target();
    if (!url) return void near.destroy();
    const far = connect({ ...options, host: '127.0.0.1', port: Number(new URL(url).port) });
    out(near, far);
    back(far, near);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  lab.onClose(() => server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
