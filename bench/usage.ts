import type { ChildProcess } from 'node:child_process';
import { readFileSync } from 'node:fs';

export interface Usage {
  pid: number;
  /** mongod, node, watch or tick. */
  role: string;
  cpuSeconds: number;
  peakMiB: number;
}

const ticksPerSecond = 100;

/** What each process of a `dropmesh up` has used so far, as Linux counts it. */
export function usageOf({ pid: parent }: ChildProcess): Usage[] {
  const read = (path: string): string => readFileSync(`/proc/${path}`, 'utf8');
  const pids = read(`${parent}/task/${parent}/children`).trim().split(' ');
  return pids.map((pid) => {
    const args = read(`${pid}/cmdline`).split('\0');
    const [user, system] = read(`${pid}/stat`).split(' ').slice(13);
    return {
      pid: Number(pid),
      role: args.slice(1).find((arg) => ['node', 'watch', 'tick'].includes(arg)) ?? 'mongod',
      cpuSeconds: (Number(user) + Number(system)) / ticksPerSecond,
      peakMiB: Number(/VmHWM:\s*(\d+)/.exec(read(`${pid}/status`))?.[1]) / 1024,
    };
  });
}

export function peakMiB(up: ChildProcess, role: string): number {
  return Math.max(...usageOf(up).flatMap((usage) => (usage.role === role ? usage.peakMiB : [])));
}

/** Runs `work`, and prints where the processor's time went meanwhile: the place to start a profile. */
export async function accounted<T>(up: ChildProcess, work: () => Promise<T>): Promise<T> {
  const before = usageOf(up);
  const result = await work();
  const shares = usageOf(up).map(({ role, cpuSeconds, peakMiB }, i) => {
    return `${role} ${(cpuSeconds - (before[i]?.cpuSeconds ?? 0)).toFixed(1)} s ${peakMiB.toFixed(0)} MiB`;
  });
  console.error(`    ${shares.join(', ')}`);
  return result;
}
