import { type Logger, pino } from 'pino';

export type { Logger };

export const logLevels = ['debug', 'info', 'warn', 'error', 'silent'] as const;

/** Readable on a terminal, one JSON object a line anywhere else. */
export async function createLogger(name: string, level: (typeof logLevels)[number]): Promise<Logger> {
  const options = { name, level, base: undefined };
  if (!process.stdout.isTTY) return pino(options, process.stdout);
  const { build } = await import('pino-pretty');
  return pino(options, build({ sync: true, singleLine: true, translateTime: 'SYS:HH:MM:ss' }));
}
