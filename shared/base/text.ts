import ms from 'ms';

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function ago(time: string | null | undefined, now: number = Date.now()): string {
  if (!time) return 'never';
  const ageMs = now - Date.parse(time);
  return ageMs < 1000 ? 'just now' : `${ms(ageMs)} ago`;
}
