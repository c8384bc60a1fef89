import { expect, test } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { receiver, sendTo } from '../../shared/events/support.ts';
import { refusal, useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';
import { clientOf } from '../services/support.ts';

const [a] = useNodes('a');
const tick = (waitMs) => a.json(`/task-tick?waitMs=${waitMs}`, { method: 'POST' });

/** The reply of a tick that was at the node when `act` came. Had it waited in vain, `more` would be false. */
async function tickAround(act) {
  const reply = tick(limits.tickWaitMs);
  await until('the tick has come', () => a.database.news.listenerCount('work') === 1);
  await act();
  return reply;
}

test('a waiting tick tells of a new task, a stored file, a deletion and a saved call', async () => {
  const [hook, file] = [await receiver(), new Sample({ filename: 'x' })];
  await sendTo([a], [hook.url]);
  const calls = clientOf(a).service({ name: 'notes', methods: { add: { delivery: 'outbox' } } });
  const acts = [
    () => clientOf(a).startTask({ type: 'scrub' }),
    () => a.store(file),
    () => a.delete(file.id),
    calls.add,
  ];
  for (const act of acts) expect(await tickAround(act)).toMatchObject({ more: true });
  expect(hook.heard()).toEqual(['index x', 'unindex x']);
  expect(a.database.news.listenerCount('work')).toBe(0);
});

test('it ends by itself, and when the node stops', async () => {
  expect(await tick(1)).toEqual({ delivered: 0, handled: 0, more: false });
  const stopping = new AbortController();
  await a.configure({ extend: (context) => Object.assign(context, { stopping: stopping.signal }) });
  await a.taskTick();
  expect(await tickAround(() => stopping.abort())).toMatchObject({ more: false });
});

test('a wait past the limit is refused', async () => {
  expect(await refusal(a.post(`/task-tick?waitMs=${limits.tickWaitMs + 1}`))).toEqual([400, 'bad_request']);
});
