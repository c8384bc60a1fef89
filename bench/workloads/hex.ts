import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { ofetch } from 'ofetch';
import { sha256 } from '../../shared/protocol/file.ts';
import { encodeHexEnvelope, hexRoute } from '../../shared/protocol/json-fragment.ts';
import { until } from '../../tests/support/wait.ts';
import { random } from '../corpus.ts';
import { type Lab, timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { accounted } from '../usage.ts';
import type { Workload } from './workload.ts';

const fragmentBytes = 512;
const fragmentsPerFile = 2500;
const inFlight = 50;

interface Envelope {
  body: Buffer;
  checksum: string;
  /** Which node takes it. */
  node: number;
}

/** As a producer sends them: file after file, each in order and to one node, and the next file to the next node. */
function makeEnvelopes(count: number): { envelopes: Envelope[]; hashes: Map<string, string> } {
  const hashes = new Map<string, string>();
  const envelopes: Envelope[] = [];
  while (envelopes.length < count) {
    const total = Math.min(count - envelopes.length, fragmentsPerFile);
    const [filename, node, bytes] = [`file-${hashes.size}.dat`, hashes.size % 3, random(total * fragmentBytes)];
    const head = { producer: 'p1', filename, timestamp: Date.now(), total, bare: true };
    hashes.set(filename, sha256(bytes));
    for (let index = 1; index <= total; index++) {
      const plain = bytes.subarray((index - 1) * fragmentBytes, index * fragmentBytes);
      envelopes.push({ node, ...encodeHexEnvelope(head, index, plain) });
    }
  }
  return { envelopes, hashes };
}

/** On bare sockets, because node:http's client would take more of the machine than a node's server does. */
async function sendAll(lab: Lab, { nodes }: Dropmesh, envelopes: Iterable<Envelope>): Promise<void> {
  const lines = nodes.map(({ url }) => {
    const socket = connect({ host: '127.0.0.1', port: Number(new URL(url).port), noDelay: true }).setEncoding('latin1');
    lab.onClose(() => socket.destroy());
    return socket;
  });
  for (const { node, body, checksum } of envelopes) {
    const line = lines[node] as Socket;
    const headers = `host: 127.0.0.1\r\ncontent-type: text/plain\r\ncontent-length: ${body.length}`;
    line.write(`POST ${hexRoute}/${checksum} HTTP/1.1\r\n${headers}\r\n\r\n${body.toString('latin1')}`, 'latin1');
    let reply = '';
    while (!/\r\n\r\n../.test(reply)) reply += await once(line, 'data');
    if (!reply.startsWith('HTTP/1.1 200') || !reply.endsWith('OK')) throw new Error(`an envelope got ${reply}`);
  }
}

async function untilNoBacklog({ nodes }: Dropmesh): Promise<void> {
  for (const { url } of nodes) {
    await until(
      'the backlog is gone',
      async () => (await ofetch<{ backlog: number }>(`${url}/status`)).backlog === 0,
      600_000,
    );
  }
}

export const hex: Workload = (_folder, { count = 60_000 }) => {
  const { envelopes, hashes } = makeEnvelopes(count);
  return {
    async dropmesh(lab) {
      const mesh = await Dropmesh.start(lab);
      const left = envelopes.values();
      const flood = (): Promise<unknown> =>
        Promise.all(Array.from({ length: inFlight }, () => sendAll(lab, mesh, left)));
      const seconds = await accounted(mesh.up, () => timed(flood));
      const draining = await timed(() => untilNoBacklog(mesh));
      await mesh.verify({ hashes });
      return [
        { row: 'Hex envelopes of 512 bytes, a minute', value: (60 * envelopes.length) / seconds },
        { row: 'Backlog gone after the last envelope, s', value: draining },
      ];
    },
  };
};
