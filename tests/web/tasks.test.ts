import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { expect, onTestFinished, test } from 'vitest';
import { DropmeshError } from '../../client/index.ts';
import { store } from '../names/support.ts';
import { receiver, sendTo, skipWaits } from '../shared/events/support.ts';
import { tempFolder } from '../support/files.ts';
import { useNodes } from '../support/in-process.ts';
import { Sample } from '../support/sample.ts';
import { finish, gate, taskShows, withNumbers } from '../tasks/support.ts';
import { button, dialog, eventually, goTo, panel, row, shows, useBrowser } from './browser.ts';

const [a, b] = useNodes('a', 'b');
const open = useBrowser();

async function openForm(type) {
  const page = await open(`${a.url}/#tasks`);
  await button(page, 'Start a task').click();
  await page.getByLabel('Type').selectOption(type);
  return page;
}

const latestTask = async () => (await a.json('/tasks')).tasks[0];

test('a task is started, paused, tuned and retried, and the focus stays where it is', async () => {
  const held = gate();
  let broken = true;
  const handle = (item) =>
    item === 0 && broken ? Promise.reject(new DropmeshError('x.bad', '<b>no</b>')) : item >= 10 && held;
  await withNumbers(a, { handle });
  const page = await openForm('numbers');
  await page.getByLabel('Count').fill('40');
  await page.keyboard.press('Enter');
  const tasks = panel(page, 'Tasks');
  await shows(tasks, '0 of ?');
  // The list may show a change before the request that made it has its answer.
  await eventually(() => page.locator(':focus').textContent()).toBe('Start a task');
  await button(tasks, 'Pause').press('Enter');
  await tasks.getByRole('button', { name: 'Resume', disabled: false }).waitFor();
  await page.keyboard.press('Enter');
  await shows(tasks, 'running');
  const tick = a.taskTick();
  await shows(tasks, /10 of 40.*4 active/);
  await tasks.getByLabel('Concurrency').fill('11');
  await page.keyboard.press('Enter');
  await shows(tasks, '11 active');
  for (const _ of [1, 2]) await page.keyboard.press('ArrowUp');
  await shows(tasks, '13 active');
  held.open();
  await tick;
  await eventually(() => page.locator(':focus').getAttribute('aria-label')).toMatch(/^numbers /);
  await tasks.getByText('1 item failed').click();
  await shows(tasks, '<b>no</b>');
  broken = false;
  await goTo(page, 'Overview');
  await button(panel(page, 'Summary'), 'Retry').click();
  const task = await taskShows(a, await latestTask(), { state: 'running' });
  expect(await finish(a, task)).toMatchObject({ state: 'done', succeeded: 40 });
});

test("the form has a field for each kind of a plug-in's parameters", async () => {
  const params = v.strictObject({
    names: v.array(v.string()),
    dryRun: v.optional(v.boolean(), true),
    level: v.picklist([1, 2]),
    extra: v.optional(v.object({ a: v.number() })),
    note: v.optional(v.string()),
  });
  await withNumbers(a, { params });
  const page = await openForm('numbers');
  await page.getByLabel('Names').fill('x, y,');
  await page.getByLabel('Dry run').uncheck();
  await page.getByLabel('Level').selectOption({ label: '2' });
  await page.getByLabel('Extra').fill('{');
  await button(page, 'Start').click();
  await shows(dialog(page), 'Extra must be JSON');
  await page.getByLabel('Extra').fill('{"a": 1}');
  await button(page, 'Start').click();
  await shows(panel(page, 'Tasks'), 'running');
  expect((await latestTask()).params).toEqual({ names: ['x', 'y'], dryRun: false, level: 2, extra: { a: 1 } });
});

test('an export refuses a mistyped producer, and keeps its schedule through a cancellation and a retry', async () => {
  const out = tempFolder();
  onTestFinished(() => rmSync(out, { recursive: true }));
  await a.configure({ tasks: { folders: { out } } });
  await store(a, 'x');
  const page = await openForm('export');
  await page.getByLabel('Producer').fill('pl');
  await button(page, 'Start').click();
  await shows(dialog(page), 'No such producer: no node has a file of "pl".');
  await page.getByLabel('Producer').fill('p1');
  await page.getByLabel('Repeat after').fill('1d');
  await button(page, 'Start').click();
  await button(page, 'Cancel').click();
  await button(page, 'Retry').click();
  await shows(page, 'running');
  await finish(a, await latestTask());
  await shows(page, /repeats after 1 d · next run/);
  expect(readFileSync(join(out, 'p1/x'), 'utf8')).toBe('x');
});

test("a parked message has its file's name and Retry, also if another node has it", async () => {
  const page = await open(`${a.url}/#events`);
  await shows(page, 'This node sends no events');
  const hook = await receiver();
  hook.answer = ({ value }) => (value.filename.startsWith('bad') ? 400 : 200);
  await sendTo([a, b], [hook.url], { outboxAttempts: 1 });
  await a.store(['bad here', '<i>good'].map((filename) => new Sample({ filename })));
  await b.store(new Sample({ filename: 'bad there' }));
  const deliver = async () => {
    for (const node of [a, b, a, b]) await skipWaits([node]).then(() => node.taskTick());
    await a.tick();
  };
  await deliver();
  for (const text of ['1 parked', '0 in the outbox', '<i>good'])
    await shows(page.getByRole('article', { name: 'webhook:1' }), text);
  const taken = [];
  hook.answer = ({ value }) => taken.push(value.filename) && 200;
  await button(row(page, 'Parked messages', 'bad there'), 'Retry bad there').click();
  await shows(page, 'It will be tried again');
  await goTo(page, 'Overview');
  await button(panel(page, 'Summary').getByRole('listitem').filter({ hasText: 'of bad here' }), 'Retry').click();
  await shows(page, 'They will be tried again');
  await deliver();
  expect(taken).toEqual(expect.arrayContaining(['bad here', 'bad there']));
});
