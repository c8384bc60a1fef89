import { DropmeshError } from '../shared/base/errors.ts';
import { GroupCommit } from '../shared/base/group-commit.ts';
import { type Action, type BulkResult, noIndex, reasonOf } from '../shared/search/engine.ts';
import { type Entry, type SearchIndex, versions } from '../shared/search/search-index.ts';

interface Write {
  entry: Entry;
  version: keyof typeof versions;
}

/** Writes entries. Those that meet share one request. */
export class Writer {
  readonly #index: SearchIndex;
  readonly #writes = new GroupCommit<Write, BulkResult[]>();

  constructor(index: SearchIndex) {
    this.#index = index;
  }

  /**
   * Resolves once the index has the entry, or something newer; or with the reason why it never will. `wanted` counts
   * only while it is the index of a reindex. The live one is right in every other case.
   */
  async write(version: Write['version'], entry: Entry, wanted: string | null): Promise<string | undefined> {
    const { result, position } = await this.#writes.join(wanted ?? '', { entry, version }, (writes) =>
      this.#writeAll(writes, wanted),
    );
    const { status, error } = result[position] as BulkResult;
    if (!error || status === 409) return undefined;
    if (status === 400 && /parsing|illegal_argument/.test(error.type ?? ''))
      return `the index refuses it: ${reasonOf(error)}`;
    throw new DropmeshError('search_unavailable', `the index: ${reasonOf(error)}`);
  }

  async #writeAll(writes: Write[], wanted: string | null): Promise<BulkResult[]> {
    const { engine, alias } = this.#index;
    const other = wanted ? await this.#index.describe(wanted) : undefined;
    const _index = wanted && other?.task && !other.retired ? wanted : alias;
    const actions = writes.map(({ entry, version }): Action => {
      return [{ index: { _index, _id: entry.id, version: versions[version], version_type: 'external_gte' } }, entry];
    });
    // Else the engine would make an index of the alias's name, with guessed types.
    const options = { require_alias: String(_index === alias) };
    const results = await engine.bulk(actions, options);
    if (!results.some(({ error }) => error?.type === noIndex)) return results;
    await this.#index.ensureLive();
    return engine.bulk(actions, options);
  }
}
