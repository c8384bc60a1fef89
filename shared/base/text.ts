import ms from 'ms';

/** A count that has reached the limit at which counting stops may stand for more. */
export function atLeast(count: number, limit = Infinity): string {
  return count < limit ? String(count) : `${count} or more`;
}

export function counted(count: number, noun: string, limit?: number): string {
  return `${atLeast(count, limit)} ${noun}${count === 1 ? '' : 's'}`;
}

/** An accent is one character or two, depending on the system that it was typed on. */
export function spellingsOf(text: string): string[] {
  return [...new Set([text, text.normalize('NFC'), text.normalize('NFD')])];
}

export function ago(time: string | null | undefined, now: number = Date.now()): string {
  if (!time) return 'never';
  const ageMs = now - Date.parse(time);
  return ageMs < 1000 ? 'just now' : `${ms(ageMs)} ago`;
}
