import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits, MiB } from '../../shared/base/limits.ts';
import { decodeCursor, pageOf } from '../../shared/base/paging.ts';
import { spellingsOf } from '../../shared/base/text.ts';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { FileId } from '../../shared/protocol/file.ts';
import type { FileInfo, SearchPage } from '../../shared/protocol/listings.ts';
import type { SearchQuery } from '../../shared/protocol/queries.ts';
import type { KeyScope } from '../../shared/protocol/scope.ts';
import { noIndex } from '../../shared/search/engine.ts';
import type { Content, SearchIndex } from '../../shared/search/search-index.ts';
import { markEnd, markStart, snippetOf } from '../../shared/search/snippets.ts';
import { whyBehind } from '../../shared/store/behind.ts';
import { readFiles } from '../../shared/store/files.ts';
import { listFiles } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';

interface Hit {
  _id: string;
  _source: { file: FileInfo } & Content;
  highlight?: { text?: string[] };
  sort: unknown[];
}

const snippetChars = 160;

/** A dash or an ampersand on its own is in no index, and would count as a word that no file has. */
function wordsOf(q: string): string {
  return q.replace(/\S+/g, (word) => (/[\p{L}\p{N}]/u.test(word) ? word : word.replace(/[^"]/g, '')));
}

/** The index has 19.99 and 2026-01-31 in parts, which only a phrase keeps together. */
function withValuesQuoted(q: string): string {
  return q.replace(/"[^"]*"?|[^\s"]+/g, (word) => (/^\d+([.,:/-]\d+)+$/.test(word) ? `"${word}"` : word));
}

function requestOf({ q, producer, limit, cursor }: SearchQuery, scope: KeyScope): object {
  // Of the engine's syntax only quotes and a final star are on, and neither can make a query fail.
  const fields = ['file.filename^3', 'file.producer', 'file.sha256', 'id', 'text'];
  const should = spellingsOf(withValuesQuoted(wordsOf(q))).map((query) => ({
    simple_query_string: {
      query,
      analyze_wildcard: true,
      fields,
      default_operator: 'and',
      flags: 'PHRASE|PREFIX|WHITESPACE',
    },
  }));
  const filter = [
    { exists: { field: 'file.size' } },
    ...(producer ? [{ term: { 'file.producer.exact': producer } }] : []),
    ...(scope.producers ? [{ terms: { 'file.producer.exact': scope.producers } }] : []),
    ...(scope.prefix ? [{ prefix: { 'file.filename.exact': scope.prefix } }] : []),
  ];
  const text = { fragment_size: snippetChars, number_of_fragments: 3, pre_tags: [markStart], post_tags: [markEnd] };
  return {
    query: { bool: { should, minimum_should_match: 1, filter } },
    highlight: { fields: { text } },
    sort: ['_score', 'id'],
    search_after: cursor && decodeCursor(v.strictTuple([v.number(), FileId]), cursor),
    size: limit + 1,
    _source: ['file', 'textCut', 'textMissing'],
    track_total_hits: false,
  };
}

export async function searchIndex(
  { engine, alias }: SearchIndex,
  store: Store,
  query: SearchQuery,
  scope: KeyScope = {},
): Promise<SearchPage> {
  const reply = await engine.request<{ hits: { hits: Hit[] } }>('POST', `/${alias}/_search`, {
    body: requestOf(query, scope),
    // The same shard copies for each page, since copies may score a little differently.
    query: { allow_partial_search_results: 'false', preference: store.name },
    unless: [noIndex],
    timeoutMs: limits.searchMs,
  });
  if (!reply)
    throw new DropmeshError('search_unavailable', `there is no index ${alias}: start an indexer, and run a reindex`);
  const { items: hits, next } = pageOf(reply.hits.hits, query.limit, ({ sort }) => sort);
  const ids = hits.map(({ _id }) => _id);
  // The store knows of a deletion, and of further copies, before the index does.
  const known = await readFiles(store, ids);
  const files = hits.map(({ _id, _source, highlight }) => {
    const file = known.get(_id);
    const info = file && file.copy !== 'partial' ? file.info() : _source.file;
    // The first release took one MiB of a text, and left no mark.
    const { textMissing, textCut = Boolean(highlight) && (info.size ?? 0) > MiB } = _source;
    return { ...info, snippets: (highlight?.text ?? []).map(snippetOf), textCut: textCut || undefined, textMissing };
  });
  return {
    files: files.filter(({ state }) => state !== 'deleted'),
    next,
    mode: 'index',
  };
}

async function searchNames(store: Store, query: SearchQuery, within: KeyScope): Promise<SearchPage> {
  const behind = (await whyBehind(store)) ?? undefined;
  const { files, next } = await listFiles(store, { ...query, q: query.q.trim() || query.q, state: 'complete', within });
  return { files: files.map((file) => ({ ...file, snippets: [] })), next, mode: 'names', behind };
}

/** Finds files by their words, or without an index, by their names. */
export function createSearch(node: HttpContext & Uses<'database'> & { search?: SearchIndex }): App {
  return serveRoutes(node, {
    async search({ query, caller }) {
      const store = await node.database.open();
      return node.search ? searchIndex(node.search, store, query, caller) : searchNames(store, query, caller);
    },
  });
}
