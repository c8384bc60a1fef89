import { expect, onTestFinished, test } from 'vitest';
import { limits, MiB } from '../../../shared/base/limits.ts';
import { tickUntil, useNodes } from '../../support/in-process.ts';
import { openUpload } from '../../support/requests.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';

const [a, b] = useNodes('a', 'b');

async function beginUpload() {
  const upload = openUpload(`${a.url}/ingest`, { 'content-length': String(2 * MiB) });
  onTestFinished(() => void upload.destroy());
  upload.write(Buffer.alloc(MiB));
  await until('the node holds the body', () => a.context.budget.isInUse);
}

/** The time of the last tick is set here, so that a slow machine makes no difference. */
async function tickAfter(ms) {
  await a.db.collection('meta').updateOne({ _id: 'store' }, { $set: { lastSync: new Date(Date.now() - ms) } });
  return a.tick();
}

const justNow = -limits.freshMs / 2;

test('a node that is storing puts off a tick after one that found nothing, but not for long', async () => {
  await tickUntil([a, b], async () => expect((await a.status()).behind).toBe(null));
  expect(await tickAfter(justNow)).toMatchObject({ ran: true });
  await beginUpload();
  expect(await tickAfter(justNow)).toEqual({ ran: false });
  expect(await tickAfter(limits.freshMs + 1000)).toMatchObject({ ran: true });
});

test('it does not while it owes a peer fragments, or a peer fails, or the last tick mended', async () => {
  await tickUntil([a, b], async () => expect((await a.status()).behind).toBe(null));
  await beginUpload();
  await a.store(new Sample());
  expect(await tickAfter(justNow)).toMatchObject({ ran: true, sent: 1 });

  await b.store(new Sample());
  for (const name of ['files', 'fragments']) await b.db.collection(name).updateMany({}, { $set: { pending: [] } });
  expect(await tickAfter(limits.freshMs + 1000)).toMatchObject({ mended: 1 });
  b.down = true;
  expect(await tickAfter(justNow)).toMatchObject({ ran: true, failing: ['b'] });
  expect(await tickAfter(justNow)).toMatchObject({ ran: true });
});
