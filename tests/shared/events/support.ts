import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { onTestFinished } from 'vitest';

export const webhookSecret = `whsec_${randomBytes(32).toString('base64')}`;

/** A webhook's receiver. `events` has what the standardwebhooks package has verified; `answer` picks the status. */
export async function receiver() {
  const hook = { events: [], requests: [], answer: () => 204 };
  const server = createServer(async (request, response) => {
    const event = new Webhook(webhookSecret).verify(await text(request), request.headers);
    hook.requests.push(request);
    const status = await hook.answer(event);
    if (status < 300) hook.events.push(event);
    response.writeHead(status).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  hook.url = `http://127.0.0.1:${server.address().port}`;
  hook.heard = () => hook.events.map(({ meta, value }) => `${meta.message_type} ${value.filename}`).sort();
  return hook;
}

/** Restarts in-process nodes with these webhooks. */
export async function sendTo(nodes, urls, options = {}) {
  for (const node of nodes) {
    await node.configure({ events: { webhooks: urls, webhookSecret }, ...options });
    await node.database.open();
  }
}

export async function taskTicks(nodes) {
  for (const node of nodes) await node.taskTick();
}

/** As if every wait for a mark, a message or a target were over. */
export async function skipWaits(nodes) {
  const past = new Date(1);
  for (const { db } of nodes) {
    for (const mark of ['indexAt', 'unindexAt'])
      await db.collection('files').updateMany({ [mark]: { $gt: past } }, { $set: { [mark]: past } });
    await db.collection('outbox').updateMany({ dueAt: { $ne: null } }, { $set: { dueAt: past } });
    await db
      .collection('leases')
      .updateMany({ 'cursors.pause.retryAt': { $gt: past } }, { $set: { 'cursors.pause.retryAt': past } });
    await db.collection('leases').updateMany({ _id: /^mesh\/sample/ }, { $set: { expiresAt: past } });
  }
}
