import * as v from 'valibot';

const Order = v.object({ id: v.number(), name: v.string(), tags: v.array(v.string()) });

export const echo = { name: 'echo', methods: { echo: { input: Order, output: Order } } };

export default (node) => node.serve(echo, { echo: (order) => order });
