import * as v from 'valibot';
import { messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { createLogger, type Logger } from '../../shared/base/log.ts';
import { Alarm } from '../../shared/base/time.ts';
import { Client, readJsonReply } from '../../shared/http/client/client.ts';
import { defineCommand } from '../flags/command.ts';
import { commonFlags, nodesFlag, schedulerFlags } from '../flags/flags.ts';
import { stopSignal } from '../signals.ts';

const TickReply = v.looseObject({ more: v.optional(v.boolean()) });

/** How many ticks of one node may run at once. A task tick that waits for one target must not keep the next from the others. */
const ticksAtOnce = { '/sync-tick': 1, '/task-tick': limits.taskTicks };

interface Schedule {
  token: string | undefined;
  everyMs: number;
  log: Logger;
  signal: AbortSignal;
}

async function keepTicking(url: string, path: string, atOnce: number, schedule: Schedule): Promise<void> {
  const { token, everyMs, log, signal } = schedule;
  const client = new Client(token);
  const alarm = new Alarm();
  // So one is always at the node, to tell of new work.
  const query = path === '/task-tick' ? { waitMs: Math.min(everyMs, limits.tickWaitMs) } : undefined;
  let [running, failing, nextAt] = [0, false, 0];

  async function tick(): Promise<void> {
    try {
      const body = await client.post(url, path, { query, signal, timeoutMs: 5 * limits.requestMs });
      const reply = readJsonReply(url, TickReply, body);
      log.debug(reply, `ticked ${url}${path}`);
      if (failing) log.info(`${url} answers again, at ${path}`);
      failing = false;
      if (reply.more) nextAt = 0;
    } catch (error) {
      if (!failing && !signal.aborted) log.warn(`${messageOf(error)}, at ${path}`);
      failing = true;
    }
    running--;
    alarm.ring();
  }

  while (!signal.aborted) {
    if (running < atOnce && performance.now() >= nextAt) {
      running++;
      nextAt = performance.now() + everyMs;
      void tick();
    }
    await alarm.wait(running < atOnce ? nextAt : Infinity, signal);
  }
}

export const command = defineCommand({
  usage: 'tick --nodes URL,URL',
  about: 'Calls /sync-tick and /task-tick on each node, again and again. A slow one does not delay the others.',
  flags: { ...nodesFlag, ...schedulerFlags, ...commonFlags },
  async run({ nodes, every: everyMs, token, 'log-level': level }) {
    const schedule = { token, everyMs, log: await createLogger('scheduler', level), signal: stopSignal() };
    schedule.log.info(`ticking ${nodes.join(', ')}`);
    const routes = Object.entries(ticksAtOnce);
    await Promise.all(nodes.flatMap((url) => routes.map(([path, atOnce]) => keepTicking(url, path, atOnce, schedule))));
    return 0;
  },
});
