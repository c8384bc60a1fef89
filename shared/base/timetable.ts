import * as v from 'valibot';
import { KiB } from './limits.ts';

/** Bytes a second, or Infinity. */
export type Rates = Record<'up' | 'down', number>;

/** In the order of the week. `from` is in minutes since Sunday began, and each entry holds until the next. */
export type Timetable = (Rates & { from: number })[];

const days = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const dayMinutes = 24 * 60;

/** A fault of the text. Its message follows the name of the setting. */
class Fault extends Error {}

function rateOf(text: string, bareUnit: number): number {
  if (/^off$/i.test(text)) return Infinity;
  const [, number, letter, bytes] = /^(\d+(?:\.\d+)?) ?(?:([KMGT])(?:iB?)?|(B))?(?:\/s)?$/i.exec(text) ?? [];
  if (!number) throw new Fault('must have rates in bytes a second, such as 512KiB or 10MiB, or off');
  const rate = Math.floor(
    Number(number) * (letter ? KiB ** ' KMGT'.indexOf(letter.toUpperCase()) : bytes ? 1 : bareUnit),
  );
  if (rate < KiB) throw new Fault('must have rates of at least 1 KiB; for no limit, write off');
  return rate;
}

function ratesOf(text: string, bareUnit: number): Rates {
  const [up = '', down = up, ...rest] = text.split(':');
  if (rest.length > 0) throw new Fault('must have one rate, or UP:DOWN');
  return { up: rateOf(up, bareUnit), down: rateOf(down, bareUnit) };
}

function entriesOf(text: string): Timetable {
  const [, day, hours, minutes, rates] = /^(?:([a-z]+)-)?(\d\d?):(\d\d),(.*)$/i.exec(text) ?? [];
  if (rates === undefined) throw new Fault('must be a rate, or a timetable such as "Mon-08:00,512KiB 19:00,off"');
  if (Number(hours) > 23 || Number(minutes) > 59) throw new Fault('must have times from 00:00 to 23:59');
  const chosen = days.filter((name) => !day || [name, name.slice(0, 3)].includes(day.toLowerCase()));
  if (chosen.length === 0) throw new Fault('must have weekdays such as Mon or Monday');
  const minute = 60 * Number(hours) + Number(minutes);
  // As in rclone, a bare number in a timetable is in KiB.
  return chosen.map((name) => ({ from: days.indexOf(name) * dayMinutes + minute, ...ratesOf(rates, KiB) }));
}

function parse(text: string): Timetable {
  if (!/,|^([a-z]+-)|^\d\d?:\d\d(\s|$)/i.test(text)) return [{ from: 0, ...ratesOf(text, 1) }];
  const words = text.replace(/\s*,\s*/g, ',').replace(/(?<=\d) (?=[KMGT]?i?B\b)/gi, '');
  const entries = words.split(/[\s;]+/).filter(Boolean);
  // Of two entries for one moment, that with a weekday counts.
  const ranked = entries.toSorted((a, b) => Number(/^[a-z]/i.test(a)) - Number(/^[a-z]/i.test(b)));
  return ranked.flatMap(entriesOf).sort((a, b) => a.from - b.from);
}

/** One rate, or a timetable as rclone's --bwlimit takes it. */
export const Timetable: v.GenericSchema<string, Timetable> = v.pipe(
  v.string(),
  v.rawTransform(({ dataset, addIssue, NEVER }) => {
    try {
      return parse(dataset.value.trim());
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      addIssue({ message: error.message });
      return NEVER;
    }
  }),
);

/** By the machine's local time. Before the week's first entry, its last still holds. */
export function ratesAt(timetable: Timetable, time: Date): Rates {
  const minute = time.getDay() * dayMinutes + 60 * time.getHours() + time.getMinutes();
  return timetable.findLast(({ from }) => from <= minute) ?? (timetable.at(-1) as Rates);
}
