import { limits } from './limits.ts';

interface Group<Item, Result> {
  items: Item[];
  started: boolean;
  result: Promise<Result>;
}

/** Turns work on many items into a call for one. Callers that wait at the same time share one run, and its result. */
export function grouped<Item, Result>(work: (items: Item[]) => Promise<Result>): (item: Item) => Promise<Result> {
  const groups = new GroupCommit<Item, Result>();
  return async (item) => (await groups.join('', item, work)).result;
}

/**
 * Items that arrive while a write is running share the next one. Every caller waits for the write of its own item.
 * It serves for reads too: none gets an answer that was read before it asked.
 */
export class GroupCommit<Item, Result> {
  readonly #newest = new Map<string, Group<Item, Result>>();
  readonly #maxItems: number;

  constructor(maxItems: number = limits.filePage) {
    this.#maxItems = maxItems;
  }

  async join(
    key: string,
    item: Item,
    write: (items: Item[]) => Promise<Result>,
  ): Promise<{ result: Result; position: number }> {
    let group = this.#newest.get(key);
    if (!group || group.started || group.items.length >= this.#maxItems) group = this.#queue(key, group, write);
    const position = group.items.push(item) - 1;
    return { result: await group.result, position };
  }

  #queue(
    key: string,
    previous: Group<Item, Result> | undefined,
    write: (items: Item[]) => Promise<Result>,
  ): Group<Item, Result> {
    const run = async (): Promise<Result> => {
      group.started = true;
      try {
        return await write(group.items);
      } finally {
        if (this.#newest.get(key) === group) this.#newest.delete(key);
      }
    };
    const turn = previous?.result ?? Promise.resolve();
    const group: Group<Item, Result> = { items: [], started: false, result: turn.then(run, run) };
    this.#newest.set(key, group);
    return group;
  }
}
