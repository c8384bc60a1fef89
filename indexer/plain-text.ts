import { decodeXML } from 'entities';
import { markCharacters } from '../shared/search/snippets.ts';

/** Else `caf\u00e9`, `caf&#233;` and the word after a `\n` would not be found. */
export function unescaped(filename: string, text: string): string {
  if (/\.(json|jsonl|ndjson|geojson|ipynb)$/i.test(filename))
    return text.replace(/\\(u[\da-fA-F]{4}|["\\/bfnrt])/g, (sequence) => JSON.parse(`"${sequence}"`));
  return /\.(xml|svg|x?html?)$/i.test(filename) ? decodeXML(text) : text;
}

const highlightCharacters = new RegExp(`[${markCharacters}]`, 'g');

export function fitForIndex(text: string): string {
  return text.replace(highlightCharacters, ' ').toWellFormed();
}
