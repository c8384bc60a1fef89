import fc from 'fast-check';
import * as v from 'valibot';
import { beforeEach, expect, test } from 'vitest';
import { DropmeshError, defineService } from '../../../client/index.ts';
import { plugIn } from '../../../node/plugins.ts';
import { useNodes } from '../../support/in-process.ts';
import { scrape } from '../../support/metrics.ts';
import { until } from '../../support/wait.ts';
import { clientOf, failure, openShop, shop } from './support.ts';

const [a, b] = useNodes('a', 'b');
let seen = {};
beforeEach(async () => {
  seen = await openShop(a);
  await openShop(b);
});

test('bytes and dates arrive as they were sent, also through another node', async () => {
  const value = { bytes: Buffer.from([0, 255, 1]), at: new Date('1969-07-20T20:17:40.123Z') };
  for (const node of [undefined, 'b']) {
    const { bytes, at } = await clientOf(a).service(shop).echo(value, { node });
    expect([[...bytes], at]).toEqual([[0, 255, 1], value.at]);
  }
});

test('every argument and every result arrives as it was sent, or the call fails and names it', async () => {
  const any = v.any();
  const mirror = defineService({ name: 'mirror', methods: { take: { input: any }, give: { output: any } } });
  let held: unknown;
  const handlers = {
    take(value) {
      held = value;
    },
    give: () => held,
  };
  await a.configure({ extend: (context) => plugIn(context, (host) => host.serve(mirror, handlers), 'a', clientOf) });
  const client = clientOf(a).service(mirror);
  // What the manual allows: a field that is undefined is left out, -0 is 0, and any bytes are a Uint8Array.
  const plain = (value) => {
    if (value instanceof Uint8Array) return { bytes: [...value] };
    if (Array.isArray(value)) return Array.from(value, plain);
    if (Object.prototype.toString.call(value) !== '[object Object]') return value === 0 ? 0 : value;
    return Object.entries(value).flatMap(([key, item]) => (item === undefined ? [] : [{ key, item: plain(item) }]));
  };
  const kinds = { withMap: true, withSet: true, withBigInt: true, withDate: true, withTypedArray: true };
  const values = fc.anything({
    ...kinds,
    withBoxedValues: true,
    withSparseArray: true,
    withNullPrototype: true,
    maxDepth: 2,
  });
  const outcomes = new Set();
  const check = async (sent, arrival) => {
    const outcome = await arrival.then(
      (arrived) => expect(plain(arrived)).toStrictEqual(plain(sent)) && 'arrived',
      ({ message }) => expect(message).toMatch(/cannot carry the value: .* is /s) && 'named',
    );
    outcomes.add(outcome);
  };
  const property = fc.asyncProperty(values, async (sent) => {
    await check(
      sent,
      client.take(sent).then(() => held),
    );
    held = sent;
    await check(sent, client.give());
  });
  await fc.assert(property, { numRuns: 300 });
  expect(outcomes.size).toBe(2);

  const named = [
    [{ tags: [new Set([1])] }, 'tags.0 is of the class Set'],
    [new Map([[1, 2]]), 'it is of the class Map'],
    [{ link: new URL('http://a.test') }, 'link is of the class URL'],
    [{ cause: new RangeError('x') }, 'cause is of the class RangeError'],
    [{ samples: new Float32Array(1) }, 'samples is of the class Float32Array'],
    [{ text: `${'x'.repeat(300)}\ud800` }, 'text is not valid Unicode'],
    [Object.assign([1], { total: 2 }), 'total is a field'],
    [[1, undefined], '1 is undefined'],
  ];
  for (const [value, cause] of named) expect((await failure(client.take(value))).message).toContain(cause);

  // The decoder reads text of over 200 bytes in another way.
  for (const csv of [197, 198, 100_000].flatMap((size) =>
    ['\uFEFF', '\uFEFF\uFEFF'].map((bom) => bom + 'x'.repeat(size)),
  )) {
    await client.take({ csv });
    expect(await client.give()).toEqual({ csv });
  }
});

test('the target is fixed in the client, or chosen for one call', async () => {
  const [near, far] = [clientOf(a).service(shop), clientOf(a).service(shop, { node: 'b' })];
  const answers = [
    near.where(),
    near.where(undefined, { node: 'b' }),
    far.where(),
    far.where(undefined, { node: 'a' }),
  ];
  expect(await Promise.all(answers)).toEqual(['a', 'b', 'b', 'a']);
  expect(await failure(near.where(undefined, { node: 'x' }))).toMatchObject({ code: 'unknown_node' });
});

test.each([undefined, 'b'])('each way to fail has its own error (through %s)', async (node) => {
  const client = clientOf(a).service({ ...shop, methods: { ...shop.methods, steal: {} } }, { node });
  const errors = await Promise.all(
    [
      client.steal(),
      client.buy({ count: 'two' }),
      client.wait(undefined, { timeoutMs: 50 }),
      client.buy({ count: 4 }),
      client.crash(),
    ].map(failure),
  );
  expect(errors.every((error) => error instanceof DropmeshError)).toBe(true);
  expect(errors.map(({ code, message }) => [code, message.replace(/^(http:\S+ )+/, '')])).toEqual([
    ['unknown_method', 'this process serves no method shop.steal'],
    ['bad_request', 'count must be number'],
    ['timeout', 'did not answer within 0.05 s'],
    ['shop.sold_out', 'only 3 are left'],
    ['internal', 'the request failed; the log of this node has the cause'],
  ]);
});

test('wrong credentials are told from too few rights', async () => {
  await openShop(a, { access: { token: 'full', readTokens: ['read'] } });
  const ask = (token) => clientOf(a, { token }).service(shop).where();
  expect(await failure(ask('wrong'))).toMatchObject({
    code: 'unauthorized',
    message: expect.stringMatching(/the token is not valid/),
  });
  expect(await failure(ask('read'))).toMatchObject({ code: 'forbidden' });
  expect(await ask('full')).toBe('a');
});

test('a result that does not fit the declaration is not handed on', async () => {
  const mistaken = { ...shop, methods: { where: { output: v.number() } } };
  expect(await failure(clientOf(a).service(mistaken).where())).toMatchObject({ code: 'bad_reply' });
});

test('a forgotten call returns before its handler has run, and its failure goes to onError', async () => {
  const errors = [];
  const client = clientOf(a).service(shop, { onError: ({ code }) => errors.push(code) });
  let open = () => undefined;
  seen.gate = new Promise((resolve) => {
    open = resolve;
  });
  await client.ping(1);
  await client.ping(-1);
  expect(seen.pings).toEqual([]);
  open();
  await until('both have run', () => seen.pings.length + errors.length === 2);
  expect([seen.pings, errors]).toEqual([[1], ['shop.negative']]);
  expect(await failure(client.ping('one'))).toMatchObject({ code: 'bad_request' });
});

test('every method has a timer, under its own name if it asks for one', async () => {
  const client = clientOf(a).service(shop);
  await Promise.allSettled([client.where(), client.buy({ count: 1 }), client.buy({ count: 9 })]);
  const common = 'dropmesh_service_call_duration_seconds_count{service="shop",method="buy",outcome=';
  expect(await scrape(a)).toMatchObject({
    [`${common}"ok"}`]: 1,
    [`${common}"error"}`]: 1,
    'shop_where_seconds_count{service="shop",method="where",outcome="ok"}': 1,
  });
  expect(await (await a.request('/metrics')).text()).toContain('# HELP shop_where_seconds Time to say where.');
});

test.each([
  [{ name: 'mesh-locks', methods: {} }, {}, /kept for dropmesh itself/],
  [{ name: 'shop', methods: {} }, {}, /served already/],
  [{ name: 'x', methods: { run: {} } }, {}, /x.run has no handler/],
  [{ name: 'x/y', methods: {} }, {}, /service.name must be a letter/],
  [{ name: 'x', methods: { run: { output: v.string(), delivery: 'outbox' } } }, {}, /cannot have an output/],
  [
    { name: 'x', methods: { run: { timer: { name: 'dropmesh_http_bytes_total' } } } },
    { run() {} },
    /already been registered/,
  ],
])('a plug-in that cannot work is refused: %#', async (service, handlers, message) => {
  await expect(plugIn(a.context, (host) => host.serve(defineService(service), handlers), 'a')).rejects.toThrow(message);
});
