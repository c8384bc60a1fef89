import { setTimeout as sleep } from 'node:timers/promises';

export default (node) =>
  node.task({
    name: 'waiting',
    split: () => [{ bounds: null }],
    read: (_, from = 0) => ({ items: Array.from({ length: 100 }, (_, i) => from + i), next: from + 100 }),
    handle: () => sleep(20),
  });
