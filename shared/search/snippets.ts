import type { Snippet } from '../protocol/listings.ts';

/** The indexer keeps these out of the text. */
export const markCharacters = '\u0001\u0002';

/** Stand around each match in the engine's reply. It would trim a bare control character off a snippet's ends. */
export const [markStart, markEnd] = ['[\u0001', '\u0002]'];

export function snippetOf(marked: string): Snippet {
  const snippet: Snippet = { text: '', marks: [] };
  const [before = '', ...matches] = marked.replace(/\s+/g, ' ').trim().split(markStart);
  snippet.text = before;
  for (const piece of matches) {
    const [match = '', after = ''] = piece.split(markEnd);
    snippet.marks.push([snippet.text.length, snippet.text.length + match.length]);
    snippet.text += match + after;
  }
  return snippet;
}

/** For a hit whose text is not all in the index. */
export function remarkOn({ textCut, textMissing }: { textCut?: boolean; textMissing?: string }): string | undefined {
  if (textMissing) return `Its text is not searched: ${textMissing}.`;
  return textCut ? 'Only the start of its text is searched.' : undefined;
}

/** The text, cut so that every second piece is a match. */
export function piecesOf({ text, marks }: Snippet): string[] {
  const edges = [0, ...marks.flat(), text.length];
  return edges.slice(1).map((end, i) => text.slice(edges[i], end));
}
