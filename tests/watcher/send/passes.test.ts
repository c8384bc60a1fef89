import { randomBytes } from 'node:crypto';
import { expect } from 'vitest';
import { limits, MiB } from '../../../shared/base/limits.ts';
import { decodeHexEnvelope } from '../../../shared/protocol/json-fragment.ts';
import { until } from '../../support/wait.ts';
import { indexesOf, testWithNodes, upTo } from '../site.ts';

const test = testWithNodes(1);

test('--fragment-size and --pass shape the requests', async ({ site }) => {
  const bytes = randomBytes(1050);
  site.drop('f', bytes);
  const tap = await site.tap();
  expect(await site.once({ nodes: tap.url, 'fragment-size': 100, pass: 4, hold: '1h' })).toBe(0);
  const parts = tap.batches.flat().sort((a, b) => indexesOf(a)[0] - indexesOf(b)[0]);
  expect(parts.map((part) => [part.fragments.map(({ size }) => size), part.manifest?.size])).toEqual([
    [[100, 100, 100, 100], undefined],
    [[100, 100, 100, 100], undefined],
    [[100, 100, 50], 1050],
  ]);
  expect(await site.stored('hex')).toEqual([['f', bytes.toString('hex')]]);
});

test('the largest --pass is one that a node takes', async ({ site }) => {
  const bytes = randomBytes(10_001);
  site.drop('f', bytes);
  expect(await site.once({ 'fragment-size': 1, pass: 10_000 })).toBe(0);
  expect(await site.stored('hex')).toEqual([['f', bytes.toString('hex')]]);
});

test('small files share a request, and text travels compressed', async ({ site }) => {
  for (const i of upTo(20)) site.drop(`f${i}`, 'a line of text\n'.repeat(2000));
  const tap = await site.tap();
  expect(await site.once({ nodes: tap.url, hold: '1h' })).toBe(0);
  expect(tap.batches.map((parts) => parts.length)).toEqual([20]);
  expect(tap.batches[0][0].fragments[0].data.length).toBeLessThan(1000);
});

test('a large file does not hold back a small one that is dropped after it', async ({ site }) => {
  // At this rate the large one takes minutes.
  site.drop('large', randomBytes(24 * MiB));
  const tap = await site.tap();
  site.watch({ nodes: tap.url, bandwidth: '128KiB', 'fragment-size': '16KiB' });
  await until('the large file is on its way', () => tap.batches.length > 0);
  site.drop('small', 'soon');
  await until('the small file has left', () => !site.sources.includes('small'));
  expect([await site.stored(), site.sources]).toEqual([[['small', 'soon']], ['large']]);
});

test('--bandwidth counts bytes on the wire, so text that shrinks goes faster', async ({ site }) => {
  // Uncompressed, this would take over an hour.
  site.drop('f', 'a line of text\n'.repeat(1_000_000));
  expect(await site.once({ bandwidth: '4KiB' })).toBe(0);
});

const indexIn = ({ path, body }) => indexesOf(decodeHexEnvelope(body, path.split('/').at(-1)))[0];

test('--protocol hex sends a pass in parallel, and the next only after every OK', async ({ site }) => {
  const bytes = randomBytes(512 * 120);
  site.drop('f', bytes);
  const { relay } = await site.tap();
  const [seen, answered, early] = [[], [], []];
  relay.intercept = async (request, forward) => {
    const index = indexIn(request);
    const passStart = index - 1 - ((index - 1) % 50);
    if (answered.length < passStart) early.push(index);
    seen.push(index);
    await until('the whole pass is on its way', () => seen.length >= Math.min(passStart + 50, 120));
    return forward().finally(() => answered.push(index));
  };
  expect(await site.once({ nodes: relay.url, protocol: 'hex', copies: 1 })).toBe(0);
  expect([seen.sort((a, b) => a - b), early]).toEqual([upTo(120), []]);
  expect([await site.stored('hex'), site.sources]).toEqual([[['f', bytes.toString('hex')]], []]);
});

test('--protocol hex keeps the source on a KO, and resumes at that pass after a restart', async ({ site }) => {
  const bytes = randomBytes(512 * 10);
  site.drop('f', bytes);
  const { relay } = await site.tap();
  const flags = { nodes: relay.url, protocol: 'hex', copies: 1, pass: 4 };
  relay.intercept = (request, forward) => (indexIn(request) === 6 ? { status: 200, body: 'KO' } : forward());
  const watcher = site.watch(flags);
  await watcher.says(/stuck: .*did not answer OK/);
  await watcher.kill();
  expect(site.sources).toEqual(['f']);

  const seen = [];
  relay.intercept = (request, forward) => seen.push(indexIn(request)) && forward();
  expect(await site.once(flags)).toBe(0);
  expect(seen.sort((a, b) => a - b)).toEqual(upTo(10).slice(4));
  expect(await site.stored('hex')).toEqual([['f', bytes.toString('hex')]]);
});

test('--protocol hex starts a file over on the next node, as the first may be gone for good', async ({ site }) => {
  site.drop('f', randomBytes(512 * 10));
  const [first, second] = [(await site.tap()).relay, (await site.tap()).relay];
  first.intercept = (request, forward) => (indexIn(request) <= 4 ? forward() : undefined);
  const seen = new Set();
  second.intercept = (request, forward) => seen.add(indexIn(request)) && forward();
  expect(await site.once({ nodes: `${first.url},${second.url}`, protocol: 'hex', copies: 1, pass: 4 })).toBe(0);
  expect([...seen].sort((a, b) => a - b)).toEqual(upTo(10));
});

test('--protocol hex needs an explicit --copies 1', async ({ site }) => {
  const watcher = site.watch({ protocol: 'hex' });
  expect(await watcher.exited).toBe(2);
  expect(watcher.output).toMatch(/needs --copies 1/);
});

test('events in and below a folder are followed again once its crowd of files has left', async ({ site }) => {
  site.drop('sub/first', '');
  for (const i of upTo(limits.passFiles + 1)) site.drop(`f${i}`, 'x');
  site.watch({ rescan: '1h', hold: '1h', settle: '200ms' });
  await until('the crowd has left', () => site.sources.length === 0);
  // The first may still be found by a scan that was already due.
  for (const name of ['sub/a', 'sub/b', 'c']) {
    site.drop(name, 'x');
    await until(`${name} has left`, () => site.sources.length === 0);
  }
  expect(site.held).toHaveLength(limits.passFiles + 5);
});
