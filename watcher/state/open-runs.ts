import * as v from 'valibot';
import { Producer } from '../../shared/protocol/file.ts';
import { NewRunFile, type RunKey } from '../../shared/protocol/runs.ts';
import type { Journal } from './journal.ts';

/** A file that has its receipt and is in no run's list yet. A marker has the run's folders too. */
const Member = v.object({
  producer: Producer,
  name: v.string(),
  file: NewRunFile,
  folders: v.optional(v.array(v.string())),
});
export type Member = v.InferOutput<typeof Member>;

function keyOf({ producer, name }: RunKey): string {
  return `${producer}\0${name}`;
}

function lineOf({ name, file }: Member): string {
  return `member:${file.timestamp}:${name}/${file.path}`;
}

/** What the watcher remembers of runs, since their files may have left the folder long before the marker does. */
export class OpenRuns {
  readonly #journal: Journal;
  /** For each run its members, in the order of their receipts. */
  readonly #runs = new Map<string, Map<string, Member>>();
  /** Those that have a marker among them. */
  readonly marked = new Map<string, RunKey>();

  constructor(journal: Journal) {
    this.#journal = journal;
    for (const [line, value] of journal.values)
      if (line.startsWith('member:') && v.is(Member, value)) this.#keep(value);
  }

  #keep(member: Member): string {
    const [key, line] = [keyOf(member), lineOf(member)];
    this.#runs.set(key, (this.#runs.get(key) ?? new Map()).set(line, member));
    if (member.file.marker) this.marked.set(key, { producer: member.producer, name: member.name });
    return line;
  }

  add(member: Member): void {
    this.#journal.set(this.#keep(member), member);
  }

  membersOf(run: RunKey): Member[] {
    return [...(this.#runs.get(keyOf(run))?.values() ?? [])];
  }

  /** For members that a list now has. */
  remove(run: RunKey, members: Member[]): void {
    const key = keyOf(run);
    for (const line of members.map(lineOf)) {
      this.#runs.get(key)?.delete(line);
      this.#journal.delete(line);
    }
    const left = this.membersOf(run);
    if (left.length === 0) this.#runs.delete(key);
    if (!left.some(({ file }) => file.marker)) this.marked.delete(key);
  }
}
