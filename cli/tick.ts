import * as v from 'valibot';
import { pause } from '../shared/alarm.ts';
import { messageOf } from '../shared/errors.ts';
import { Client, readReply } from '../shared/http/client.ts';
import { limits } from '../shared/limits.ts';
import { createLogger, type Logger } from '../shared/log.ts';
import { parseJson } from '../shared/protocol/json.ts';
import { check } from '../shared/values.ts';
import { defineCommand } from './command.ts';
import { commonFlags, nodesFlag, schedulerFlags } from './flags.ts';
import { stopSignal } from './signals.ts';

const TickReply = v.looseObject({ ran: v.boolean(), more: v.optional(v.boolean()) });

async function keepTicking(
  client: Client,
  url: string,
  everyMs: number,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  let failing = false;
  while (!signal.aborted) {
    const startedAt = performance.now();
    try {
      const body = await client.post(url, '/sync-tick', { signal, timeoutMs: 5 * limits.requestMs });
      const reply = readReply(url, () => check(TickReply, parseJson(body)));
      log.debug(reply, `ticked ${url}`);
      if (failing) log.info(`${url} answers again`);
      failing = false;
      if (reply.more) continue;
    } catch (error) {
      if (!failing && !signal.aborted) log.warn(messageOf(error));
      failing = true;
    }
    await pause(everyMs - (performance.now() - startedAt), signal);
  }
}

export const command = defineCommand({
  usage: 'tick --nodes URL,URL',
  about: 'Calls /sync-tick on each node, again and again. A slow node does not delay the others.',
  flags: { ...nodesFlag, ...schedulerFlags, ...commonFlags },
  async run({ nodes, every, token, 'log-level': level }) {
    const log = await createLogger('scheduler', level);
    const signal = stopSignal();
    log.info(`ticking ${nodes.join(', ')}`);
    await Promise.all(nodes.map((url) => keepTicking(new Client(token), url, every, log, signal)));
    return 0;
  },
});
