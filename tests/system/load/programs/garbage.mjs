// Makes some 400 MiB of objects that die soon after they are old, as requests do. Prints the old space's peak.
import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapSpaceStatistics } from 'node:v8';
import { tuneRuntime } from '../../../../cli/runtime.ts';

tuneRuntime('node');
const live = [];
let peak = 0;
for (let round = 0; round < 800; round++) {
  live[round % 20] = Array.from({ length: 5000 }, (_, i) => ({ i, text: `${round} ${i}`, list: [i] }));
  for (let i = 0; i < 50; i++) JSON.stringify(live[round % 20].slice(0, 500));
  peak = Math.max(peak, getHeapSpaceStatistics().find((space) => space.space_name === 'old_space').space_used_size);
  await sleep(10);
}
console.log(peak);
