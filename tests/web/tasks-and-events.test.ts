import { expect, test } from 'vitest';
import { DropmeshError } from '../../client/index.ts';
import { receiver, sendTo, skipWaits } from '../shared/events/support.ts';
import { useNodes } from '../support/in-process.ts';
import { Sample } from '../support/sample.ts';
import { gate, taskShows, withNumbers } from '../tasks/support.ts';
import { panel, shows, useBrowser } from './browser.ts';

const [a] = useNodes('a');
const open = useBrowser();

test('a task is started, tuned, paused and retried on its page', async () => {
  const held = gate();
  let broken = true;
  const handle = (item) =>
    item === 0 && broken ? Promise.reject(new DropmeshError('x.bad', '<b>no</b>')) : item >= 10 && held;
  await withNumbers(a, { handle });
  const page = await open(a.url);
  await page.getByRole('link', { name: 'Tasks' }).click();
  const tasks = panel(page, 'Tasks');
  const press = (name) => tasks.getByRole('button', { name }).click();
  await tasks.getByLabel('Type').selectOption('numbers');
  for (const [params, reply] of [
    ['{', 'must be JSON'],
    ['{"count": "x"}', 'params.count must be'],
    ['{"count": 40}', '0 of ?'],
  ]) {
    await tasks.getByLabel('Parameters').fill(params);
    await press('Start');
    await shows(tasks, reply);
  }
  await press('Pause');
  await press('Resume');
  await shows(tasks, 'running');
  const tick = a.taskTick();
  await shows(tasks, /10 of 40.*4 active/);
  await tasks.getByLabel('Concurrency').fill('12');
  await page.keyboard.press('Enter');
  await shows(tasks, '12 active');
  held.open();
  await tick;
  await tasks.getByText('1 item failed').click();
  await shows(tasks, '<b>no</b>');
  broken = false;
  await press('Retry');
  const task = await taskShows(a, (await a.json('/tasks')).tasks[0], { state: 'running' });
  await a.taskTick();
  await tasks.getByText('1 item failed').waitFor({ state: 'detached' });
  expect(await a.json(`/tasks/${task.id}`)).toMatchObject({ state: 'done', succeeded: 40 });
});

test('the events page shows what a webhook took and refused', async () => {
  const page = await open(`${a.url}/`);
  await page.getByRole('link', { name: 'Events' }).click();
  await shows(page, 'This node sends no events');
  const hook = await receiver();
  hook.answer = ({ value }) => (value.filename === 'bad' ? 400 : 200);
  await sendTo([a], [hook.url], { outboxAttempts: 1 });
  await a.store(['bad', '<i>good'].map((filename) => new Sample({ filename })));
  for (const _ of [1, 2]) await skipWaits([a]).then(() => a.taskTick());
  for (const text of ['2 produced', '1 parked', '0 in the outbox', '<i>good'])
    await shows(page.getByRole('article', { name: 'webhook:1' }), text);
});
