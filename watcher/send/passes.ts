import { sum } from '../../shared/base/arrays.ts';
import type { Fragment, Part } from '../../shared/protocol/fragment.ts';
import type { Outcome } from '../../shared/protocol/reply.ts';
import type { Drop, Identity } from '../state/drop.ts';
import type { Window } from './window.ts';

/** Gathers the fragments of one job into passes, and sends a few of them at once. */
export class Passes {
  /** Files that a node has turned down for good, by id. */
  readonly refused = new Map<string, Outcome>();
  readonly #window: Window;
  readonly #priority: number;
  readonly #deliver: (parts: Part[]) => Promise<Outcome[]>;
  readonly #unanswered = new Set<Promise<unknown>>();
  #parts = new Map<string, Part>();
  #count = 0;
  #bytes = 0;
  #plainBytes = 0;
  #failure: { error: unknown } | undefined;

  constructor(window: Window, priority: number, deliver: (parts: Part[]) => Promise<Outcome[]>) {
    this.#window = window;
    this.#priority = priority;
    this.#deliver = deliver;
  }

  #partOf({ id, head }: Identity): Part {
    const part = this.#parts.get(id) ?? { id, head, fragments: [] };
    this.#parts.set(id, part);
    return part;
  }

  /** A pass waits until the next fragment does not fit, so that a job's last fragments travel with its manifests. */
  isFullFor({ data, size }: Fragment): boolean {
    const { passFragments, passBytes, passPlainBytes } = this.#window;
    const tooLarge = this.#bytes + data.length > passBytes || this.#plainBytes + size > passPlainBytes;
    return this.#count > 0 && (this.#count >= passFragments || tooLarge);
  }

  add(identity: Identity, fragment: Fragment): void {
    this.#partOf(identity).fragments.push(fragment);
    this.#count++;
    this.#bytes += fragment.data.length;
    this.#plainBytes += fragment.size;
  }

  /** Takes a file out of the pass that is being gathered. */
  discard(id: string): void {
    this.#count -= this.#parts.get(id)?.fragments.length ?? 0;
    this.#bytes -= sum(this.#parts.get(id)?.fragments ?? [], ({ data }) => data.length);
    this.#parts.delete(id);
  }

  #enqueue(onStart?: () => void): Promise<Outcome[]> {
    const parts = [...this.#parts.values()];
    this.#parts = new Map();
    this.#count = this.#bytes = this.#plainBytes = 0;
    return this.#window.enter(this.#priority, async () => {
      onStart?.();
      if (this.#failure || parts.length === 0) return [];
      try {
        const outcomes = await this.#deliver(parts);
        for (const outcome of outcomes) {
          if (['conflict', 'deleted', 'too_large'].includes(outcome.error?.code ?? ''))
            this.refused.set(outcome.id, outcome);
        }
        return outcomes;
      } catch (error) {
        this.#failure ??= { error };
        return [];
      }
    });
  }

  /** Resolves when the pass has started, so that reading never runs ahead of the link. */
  async send(): Promise<void> {
    await new Promise<void>((started) => {
      const pass = this.#enqueue(started).finally(() => this.#unanswered.delete(pass));
      this.#unanswered.add(pass);
    });
    if (this.#failure) throw this.#failure.error;
  }

  async idle(): Promise<void> {
    await Promise.all(this.#unanswered);
  }

  /** Sends the last pass, with the manifests, once all others are answered. Returns each file's outcome, by id. */
  async finish(files: (Identity & { drop: Drop })[]): Promise<Map<string, Outcome>> {
    await this.idle();
    for (const file of files) {
      if (this.refused.has(file.id)) this.discard(file.id);
      else this.#partOf(file).manifest = file.drop.manifest;
    }
    const outcomes = await this.#enqueue();
    if (this.#failure) throw this.#failure.error;
    return new Map([...outcomes.map((outcome): [string, Outcome] => [outcome.id, outcome]), ...this.refused]);
  }
}
