import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { ofetch } from 'ofetch';
import { sha256 } from '../../shared/protocol/file.ts';
import { encodeHexEnvelope, hexRoute } from '../../shared/protocol/hex-envelope.ts';
import { until } from '../../tests/support/wait.ts';
import { random } from '../corpus.ts';
import { timed } from '../lab.ts';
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

/** Three producers, each sending its files in order to a node of its own. */
function makeEnvelopes(count: number): { envelopes: Envelope[]; hashes: Map<string, string> } {
  const hashes = new Map<string, string>();
  const envelopes: Envelope[] = [];
  for (let left = Math.ceil(count / 3); left > 0; left -= fragmentsPerFile) {
    const total = Math.min(left, fragmentsPerFile);
    const files = [0, 1, 2].map((node) => {
      const [filename, bytes] = [`file-${hashes.size}.dat`, random(total * fragmentBytes)];
      hashes.set(filename, sha256(bytes));
      return { node, bytes, head: { producer: `p${node}`, filename, timestamp: Date.now(), total, bare: true } };
    });
    for (let index = 1; index <= total; index++) {
      for (const { node, bytes, head } of files) {
        const plain = bytes.subarray((index - 1) * fragmentBytes, index * fragmentBytes);
        envelopes.push({ node, ...encodeHexEnvelope(head, index, plain) });
      }
    }
  }
  return { envelopes, hashes };
}

async function post({ nodes }: Dropmesh, { node, body, checksum }: Envelope): Promise<void> {
  const call = request(`${nodes[node]?.url}${hexRoute}/${checksum}`, { method: 'POST' }).end(body);
  const [response] = (await once(call, 'response')) as [IncomingMessage];
  if ((await text(response)) !== 'OK') throw new Error(`an envelope got ${response.headers['dropmesh-error']}`);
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
      const sender = async (): Promise<void> => {
        for (const envelope of left) await post(mesh, envelope);
      };
      const seconds = await accounted(mesh.up, () =>
        timed(() => Promise.all(Array.from({ length: inFlight }, sender))),
      );
      const draining = await timed(() => untilNoBacklog(mesh));
      await mesh.verify({ hashes });
      return [
        { row: 'Hex envelopes of 512 bytes, a minute', value: (60 * envelopes.length) / seconds },
        { row: 'Backlog gone after the last envelope, s', value: draining },
      ];
    },
  };
};
