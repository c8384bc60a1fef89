import type { ComponentChildren, VNode } from 'preact';
import { useViewer } from '../context.ts';
import { formatAge, formatTime, legible } from '../format.ts';

export function Age({ time }: { time: string | null }): VNode {
  const { status } = useViewer();
  return (
    <time dateTime={time ?? undefined} title={time ? formatTime(time) : undefined}>
      {status || !time ? formatAge(time, status?.now ?? 0) : formatTime(time)}
    </time>
  );
}

export function Time({ time }: { time: string }): VNode {
  return <time dateTime={time}>{formatTime(time)}</time>;
}

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** A user's name for something. It wraps between its words. A word that is too long is cut, unless it is to be `whole`. */
export function Name({ text, whole }: { text: string; whole?: boolean }): VNode {
  const words = legible(text).split(/(?<=[/_.])/);
  return (
    <bdi class={whole ? 'name whole' : 'name'} title={whole ? undefined : legible(text)}>
      {words.map((word, i) => (i > 0 ? [<wbr key={i} />, word] : word))}
    </bdi>
  );
}
