import * as v from 'valibot';
import { DropmeshClient, DropmeshError, defineService } from '../../../client/index.ts';
import { plugIn } from '../../../node/plugins.ts';

export const shop = defineService({
  name: 'shop',
  methods: {
    echo: { input: v.object({ bytes: v.instance(Uint8Array), at: v.date() }), output: v.any() },
    where: { output: v.string(), timer: { name: 'shop_where_seconds', description: 'Time to say where.' } },
    buy: { input: v.object({ count: v.number() }), output: v.number() },
    wait: {},
    crash: {},
    ping: { input: v.number(), delivery: 'forget' },
    note: { input: v.number(), delivery: 'outbox' },
  },
});

/** Restarts an in-process node with the shop. Resolves with what its handlers see, and the switches that steer them. */
export async function openShop(node, options = {}) {
  const seen = { pings: [], notes: [], ids: [], refusing: false, gate: undefined };
  const plugin = (host) =>
    host.serve(shop, {
      echo: (input) => input,
      where: () => host.name,
      buy({ count }) {
        if (count > 3) throw new DropmeshError('shop.sold_out', 'only 3 are left');
        return 3 - count;
      },
      wait: (_, { signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve)),
      crash() {
        throw new Error('a secret of the plug-in');
      },
      async ping(number) {
        await seen.gate;
        if (number < 0) throw new DropmeshError('shop.negative', 'below zero');
        seen.pings.push(number);
      },
      note(number, { id }) {
        seen.ids.push(id);
        if (seen.refusing && number < 0) throw new DropmeshError('shop.negative', 'below zero');
        seen.notes.push(number);
      },
    });
  const extend = (context) => {
    context.log.level = 'silent';
    return plugIn(context, plugin, node.name, (url) => new DropmeshClient({ url, token: options.access?.token }));
  };
  await node.configure({ ...options, extend });
  return seen;
}

export function clientOf({ url }, options) {
  return new DropmeshClient({ url, ...options });
}

/** The error with which a promise fails. */
export function failure(promise) {
  return promise.then(
    (value) => Promise.reject(new Error(`it did not fail, and gave ${JSON.stringify(value)}`)),
    (error) => error,
  );
}
