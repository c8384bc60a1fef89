export { formatSize } from '../shared/base/values.ts';

export function formatCount(count: number): string {
  return count.toLocaleString('en', { maximumFractionDigits: 1 });
}

export function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function ageMs(time: string, now: number): number {
  return now - Date.parse(time);
}

const units = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const;

export function formatSpan(ms: number): string {
  const [unit, unitMs] = units.find(([, unitMs]) => ms >= unitMs) ?? ['s', 1000];
  return `${Math.floor(ms / unitMs)} ${unit}`;
}

export function formatAge(time: string | null, now: number): string {
  if (time === null) return 'never';
  const ms = ageMs(time, now);
  if (ms < 5000) return 'just now';
  return `${formatSpan(ms)} ago`;
}

export function formatTime(time: string | number): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
}

export function sentence(text: string): string {
  return text.replace(/^./, (first) => first.toUpperCase()).replace(/(?<![.!?])$/, '.');
}

/** Spells out line breaks and direction marks, with which one name could pass for another. */
export function legible(name: string): string {
  return name.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
