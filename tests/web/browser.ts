import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import which from 'which';

function findChromium() {
  const path = process.env.CHROMIUM_BIN ?? which.sync('chromium', { nothrow: true });
  if (!path) throw new Error('install Chromium (apt-get install chromium), or set CHROMIUM_BIN');
  return path;
}

/**
 * One Chromium for a test file. The function that it returns opens a page, and fails the test if that page throws,
 * breaks its content policy, or asks for anything that is not below its own address.
 */
export function useBrowser() {
  const running = {};
  beforeAll(async () => {
    const args = ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', '--disable-quic', '--disable-gpu'];
    running.browser = await chromium.launch({ executablePath: findChromium(), args });
  });
  afterAll(() => running.browser?.close());

  return async (url, options = {}) => {
    const page = await running.browser.newPage(options);
    const faults = [];
    page.setDefaultTimeout(20_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => request.url().startsWith(url) || faults.push(`asked for ${request.url()}`));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

export function panel(page, name) {
  return page.getByRole('region', { name });
}

export function row(page, name, hasText) {
  return panel(page, name).locator('tbody tr', { hasText });
}

export function shows(locator, text) {
  return locator.getByText(text).first().waitFor();
}

/** Drops files or folders from the disk on the page, as the operating system would. */
export async function dragIn(page, files) {
  await shows(page, 'Drop files or folders');
  const session = await page.context().newCDPSession(page);
  const drag = { x: 100, y: 100, data: { items: [], files, dragOperationsMask: 1 } };
  for (const type of ['dragEnter', 'dragOver', 'drop'])
    await session.send('Input.dispatchDragEvent', { type, ...drag });
}
