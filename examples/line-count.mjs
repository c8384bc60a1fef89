// A plug-in: dropmesh up --plugin examples/line-count.mjs
import { DropmeshError, defineService } from 'dropmesh';
import * as v from 'valibot';

export const lines = defineService({
  name: 'lines',
  methods: {
    count: {
      input: v.object({ id: v.string() }),
      output: v.object({ lines: v.number(), countedAt: v.date() }),
      timer: { name: 'line_count_seconds', description: 'Time to count the lines of a file.' },
    },
    record: { input: v.object({ filename: v.string(), lines: v.number() }), delivery: 'outbox' },
  },
});

export default function plugin(node) {
  node.serve(lines, {
    async count({ id }) {
      let count = 0;
      for await (const chunk of await node.client.content(id)) {
        if (chunk.includes(0)) throw new DropmeshError('lines.binary', 'this file is not text');
        for (const byte of chunk) if (byte === 10) count++;
      }
      return { lines: count, countedAt: new Date() };
    },
    record: ({ filename, lines }) => node.log.warn(`${filename} has ${lines} lines`),
  });
}
