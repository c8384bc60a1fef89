import axe from 'axe-core';
import { chromium, firefox } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import which from 'which';

function find(programs, variable) {
  const path = process.env[variable] ?? programs.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  if (!path) throw new Error(`install the browser (apt-get install ${programs[0]}), or set ${variable}`);
  return path;
}

// Neither can look up a name, so nothing leaves the machine.
const launchers = {
  chromium: () =>
    chromium.launch({
      executablePath: find(['chromium-headless-shell', 'chromium'], 'CHROMIUM_BIN'),
      args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', '--disable-quic', '--disable-gpu'],
    }),
  firefox: () =>
    firefox.launch({
      // An ordinary Firefox, and not Playwright's own build. Later versions of Playwright send a command that it lacks.
      channel: 'moz-firefox',
      executablePath: find(['firefox-esr', 'firefox'], 'FIREFOX_BIN'),
      firefoxUserPrefs: {
        'network.dns.disabled': true,
        'network.trr.mode': 5,
        'network.captive-portal-service.enabled': false,
        'network.connectivity-service.enabled': false,
        'datareporting.policy.dataSubmissionEnabled': false,
        'datareporting.healthreport.uploadEnabled': false,
      },
    }),
};

/**
 * One browser for a test file. The function that it returns opens a page, and fails the test if that page throws,
 * breaks its content policy, or asks for anything that is not below its own address.
 */
export function useBrowser(name = 'chromium') {
  const running = {};
  beforeAll(async () => {
    running.browser = await launchers[name]();
  });
  afterAll(() => running.browser?.close());

  return async (url, options = {}) => {
    const context = await running.browser.newContext(options);
    const page = await context.newPage();
    const faults = [];
    const isOwn = (asked) => asked.startsWith(url.split('#')[0]) || asked.startsWith('data:');
    page.setDefaultTimeout(20_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => isOwn(request.url()) || faults.push(`asked for ${request.url()}`));
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

export function panel(page, name) {
  return page.getByRole('region', { name, exact: true });
}

export function row(page, name, hasText) {
  return panel(page, name).locator('tbody tr', { hasText });
}

export function shows(locator, text) {
  return locator.getByText(text).filter({ visible: true }).first().waitFor();
}

export const button = (locator, name) => locator.getByRole('button', { name, exact: true });
export const link = (locator, name) => locator.getByRole('link', { name, exact: true });
export const dialog = (page) => page.getByRole('dialog');
export const eventually = (read) => expect.poll(read, { timeout: 20_000 });

/** Waits until the first cells of the page's table are these. */
export function lists(page, cells) {
  return eventually(() => page.locator('td:first-child').allTextContents()).toEqual(cells);
}

/** The view changes a moment after the address, and until then a locator would find the last view's elements. */
async function changeView(page, navigate) {
  const address = () => page.evaluate(() => location.href);
  const [before, view] = [
    await address(),
    await page.locator('main > [tabindex]:not(dialog, section)').elementHandle(),
  ];
  await navigate();
  if ((await address()) !== before) await view.waitForElementState('hidden');
}

export const follow = (page, name) => changeView(page, () => link(page, name).click());
export const visit = (page, url) => changeView(page, () => page.goto(url));

export function goTo(page, title) {
  return changeView(page, () => link(page.getByRole('navigation', { name: 'Console' }), title).click());
}

export async function signIn(page, secret) {
  await page.getByLabel('Key or token').fill(secret);
  await page.keyboard.press('Enter');
  await button(page, 'Sign out').waitFor();
  return page;
}

export async function download(page, locator) {
  const [saved] = await Promise.all([page.waitForEvent('download'), locator.click()]);
  return { name: saved.suggestedFilename(), path: await saved.path() };
}

/** Drops files or folders from the disk on the page, as the operating system would. */
export async function dragIn(page, files, beforeDrop?) {
  const session = await page.context().newCDPSession(page);
  const drag = { x: 100, y: 100, data: { items: [], files, dragOperationsMask: 1 } };
  const send = (type) => session.send('Input.dispatchDragEvent', { type, ...drag });
  for (const type of ['dragEnter', 'dragOver']) await send(type);
  await beforeDrop?.();
  await send('drop');
}

/** What axe-core finds serious or worse, and anything that is wider than the window. */
export async function barriersOn(page) {
  if (!(await page.evaluate(() => 'axe' in window))) await page.evaluate(axe.source);
  return page.evaluate(async () => {
    const { violations } = await window.axe.run({ resultTypes: ['violations'] });
    const wide = [document.documentElement, ...document.querySelectorAll('dialog')].filter(
      ({ scrollWidth, clientWidth }) => scrollWidth > clientWidth,
    );
    return [
      ...violations
        .filter(({ impact }) => ['serious', 'critical'].includes(impact))
        .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
      ...wide.map(({ tagName, scrollWidth }) => `${tagName} is ${scrollWidth} wide`),
    ];
  });
}
