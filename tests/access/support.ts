import { pino } from 'pino';
import { DropmeshClient } from '../../client/index.ts';
import { Api } from '../support/api.ts';

export const token = 'the-full-token';

/** Gives every node the full token, and a trash. */
export function secure(nodes, { access, ...options } = {}) {
  return Promise.all(
    nodes.map((node) => node.configure({ access: { token, ...access }, trashMs: 3_600_000, ...options })),
  );
}

export function clientOf({ url }, secret = token) {
  return new DropmeshClient({ url, token: secret });
}

export function apiOf({ url }, secret = token) {
  return new Api(url, { token: secret });
}

export async function secretOf(node, name, can, rest = {}) {
  return (await clientOf(node).addKey({ name, can, ...rest })).secret;
}

export function put(node, filename, producer = 'p1', body = filename) {
  return clientOf(node).put(body, { producer, filename });
}

export async function tick(...nodes) {
  for (const node of nodes) await node.tick(token);
}

/** A logger, and what it has written. */
export function recordedLog() {
  const lines = [];
  return { lines, log: pino({ level: 'debug' }, { write: (line) => lines.push(JSON.parse(line)) }) };
}
