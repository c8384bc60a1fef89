import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import * as v from 'valibot';
import { DropmeshError } from '../../../../dist/client.js';

// Each item drags 10 KiB along, so a reader that ran ahead, or a worker that kept its items, would show in the memory.
export default (node) =>
  node.task({
    name: 'numbers',
    params: v.object({ count: v.number(), log: v.string() }),
    split: ({ params: { count } }) =>
      Array.from({ length: 10 }, (_, i) => ({ bounds: [(i * count) / 10, ((i + 1) * count) / 10], total: count / 10 })),
    read([first, end], from = first) {
      const items = Array.from({ length: 100 }, (_, i) => ({ n: from + i, ballast: Array(1280).fill(0.5) }));
      return { items, next: from + 100 < end ? from + 100 : undefined };
    },
    key: ({ n }) => String(n),
    async handle({ n }, { params }) {
      await sleep(n % 7);
      appendFileSync(params.log, `${n} ${process.pid}\n`);
      if (n % 1000 === 999) throw new DropmeshError('numbers.unlucky', 'unlucky');
    },
  });
