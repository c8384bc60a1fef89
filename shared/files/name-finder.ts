import { DropmeshError, hasCode } from '../base/errors.ts';
import { GroupCommit } from '../base/group-commit.ts';
import { limits } from '../base/limits.ts';
import type { Uses } from '../mesh/context.ts';
import type { FileKey } from '../protocol/file.ts';
import type { FileInfo } from '../protocol/listings.ts';
import { type Content, findContent } from './content.ts';
import { listNames, type NamesPage } from './names.ts';

type Name = Pick<FileKey, 'producer' | 'filename'>;

/**
 * Finds the newest version of a name. Asking every node costs several times as much as serving a small file. So while
 * requests come without a pause, as from a program that copies a folder, one question covers the next names too.
 */
export class NameFinder {
  readonly #node: Uses<'database' | 'peers'>;
  readonly #searches = new GroupCommit<string, NamesPage>();
  /** The latest pages, oldest first, and when each was asked for. */
  #ahead: { producer: string; at: number; files: Promise<Map<string, FileInfo | null>> }[] = [];
  #inARow = 0;
  #lastAt = 0;

  constructor(node: Uses<'database' | 'peers'>) {
    this.#node = node;
  }

  async #ask({ producer, filename }: Name): Promise<FileInfo | undefined> {
    const { result } = await this.#searches.join(producer, filename, async (filenames) =>
      listNames(this.#node, await this.#node.database.open(), { producer, filenames, limit: filenames.length }),
    );
    return result.rows.find(({ name }) => name === filename)?.file ?? undefined;
  }

  async #readAhead({ producer, filename }: Name): Promise<Map<string, FileInfo | null>> {
    const search = { producer, after: [filename] as [string], limit: limits.namesAhead };
    const { rows } = await listNames(this.#node, await this.#node.database.open(), search);
    return new Map(rows.map(({ name, file }) => [name, file]));
  }

  async find(name: Name): Promise<FileInfo | undefined> {
    const now = performance.now();
    this.#inARow = now - this.#lastAt < limits.namesPauseMs ? this.#inARow + 1 : 0;
    this.#lastAt = now;
    this.#ahead = this.#ahead.filter(({ at }) => this.#inARow > 0 && now - at < limits.namesAheadMs);
    for (const { producer, files } of this.#ahead.toReversed()) {
      const file = producer === name.producer && (await files).get(name.filename);
      if (file) return file;
    }
    // Seldom, since the requests may come in no order. A failure shows in the question for the name itself.
    if (this.#inARow >= limits.namesInARow && now - (this.#ahead.at(-1)?.at ?? -Infinity) > limits.namesPauseMs)
      this.#ahead.push({ producer: name.producer, at: now, files: this.#readAhead(name).catch(() => new Map()) });
    return this.#ask(name);
  }

  async findContent(name: Name): Promise<Content | undefined> {
    const open = (file: FileInfo | undefined): Promise<Content> | undefined => file && findContent(this.#node, file.id);
    try {
      return await open(await this.find(name));
    } catch (error) {
      if (hasCode(error, 'deleted')) return open(await this.#ask(name));
      if (!hasCode(error, 'not_found')) throw error;
      throw new DropmeshError('behind', 'the nodes that hold this file have stopped answering');
    }
  }
}
