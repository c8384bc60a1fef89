import { sum } from '../../shared/base/arrays.ts';
import { GroupCommit } from '../../shared/base/group-commit.ts';
import { limits } from '../../shared/base/limits.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import type { Run } from '../../shared/runs/find.ts';
import { pagesOfList } from '../../shared/runs/list.ts';
import type { Store } from '../../shared/store/store.ts';
import type { Level } from './folder-page.ts';

interface RunTree {
  /** The ids, by path. */
  files: Map<string, string>;
  /** By path with a final `/`. The run's own folder is the empty text. */
  levels: Map<string, Level>;
}

async function readTree(node: ReadContext, store: Store, run: Run): Promise<RunTree> {
  const top: Level = { folders: [], files: [] };
  const tree: RunTree = { files: new Map(), levels: new Map([['', top]]) };
  const levelOf = (parts: string[]): Level => {
    const path = parts.map((part) => `${part}/`).join('');
    const level = tree.levels.get(path) ?? { folders: [], files: [] };
    if (!tree.levels.has(path)) levelOf(parts.slice(0, -1)).folders.push(parts.at(-1) as string);
    tree.levels.set(path, level);
    return level;
  };
  for await (const { files, folders } of pagesOfList(node, store, run)) {
    for (const { path, id, size } of files) {
      const parts = path.split('/');
      levelOf(parts.slice(0, -1)).files.push({ name: parts.at(-1) as string, size });
      tree.files.set(path, id);
    }
    for (const folder of folders) levelOf(folder.split('/'));
  }
  if (!tree.files.has('SHA256SUMS') && !tree.levels.has('SHA256SUMS/'))
    top.files.push({ name: 'SHA256SUMS', size: null });
  return tree;
}

/** Keeps the last lists in memory, or each file of a run would cost a read of its whole list. A list never changes. */
export class RunTrees {
  readonly #node: ReadContext;
  readonly #trees = new Map<string, RunTree>();
  readonly #reads = new GroupCommit<null, RunTree>();

  constructor(node: ReadContext) {
    this.#node = node;
  }

  async of(store: Store, run: Run): Promise<RunTree> {
    const key = run.layout.digest;
    return this.#trees.get(key) ?? (await this.#reads.join(key, null, () => this.#load(key, store, run))).result;
  }

  async #load(key: string, store: Store, run: Run): Promise<RunTree> {
    const tree = this.#trees.get(key) ?? (await readTree(this.#node, store, run));
    this.#trees.set(key, tree);
    for (const oldest of this.#trees.keys()) {
      if (
        oldest === key ||
        sum(this.#trees.values(), ({ files, levels }) => files.size + levels.size) <= limits.runEntries
      )
        break;
      this.#trees.delete(oldest);
    }
    return tree;
  }
}
