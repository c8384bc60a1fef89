import type { VNode } from 'preact';
import { formatAge, formatTime } from '../format.ts';

export function Age({ time, now }: { time: string | null; now: number }): VNode {
  return (
    <time dateTime={time ?? undefined} title={time ? formatTime(time) : undefined}>
      {formatAge(time, now)}
    </time>
  );
}
