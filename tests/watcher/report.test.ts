import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { ReportSender } from '../../watcher/report.ts';
import { cleanReport } from '../support/sample.ts';

test('a scan has aged by the time that a slow disk took to save the state', async () => {
  const [sent, save] = [[], { tookMs: 0 }];
  const sync = async () => {
    const start = performance.now();
    await sleep(50);
    save.tookMs = performance.now() - start;
    return true;
  };
  const sender = new ReportSender({
    options: { producer: 'p' },
    nodes: { urls: ['a'] },
    stateFolder: { root: '/drop' },
    state: { noteReport: () => [], sync },
    uploads: () => ({ report: async ({ report }) => sent.push(report) }),
  });
  await sender.send({ ...cleanReport, scanAgeMs: 1000 }, false);
  expect(sent).toEqual([{ ...cleanReport, scanAgeMs: expect.toSatisfy((ms) => ms >= 1000 + save.tookMs) }]);
});
