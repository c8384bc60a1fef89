/** An array repeats its element, and undefined leaves it out. */
export type Xml = string | number | boolean | undefined | Xml[] | { [element: string]: Xml };

export const xmlHeaders = { 'content-type': 'application/xml', 'x-content-type-options': 'nosniff' };

/** XML 1.0 has no way to write most control characters. AWS writes them like this, and `encoding-type=url` avoids it. */
function escaped(text: string): string {
  return text.replace(/[<>&\p{Cc}\u2028\ufffe\uffff]/gu, (character) => {
    const named = { '<': '&lt;', '>': '&gt;', '&': '&amp;' }[character];
    return named ?? `&#x${character.charCodeAt(0).toString(16).toUpperCase()};`;
  });
}

function contentOf(value: Xml): string {
  if (typeof value !== 'object') return escaped(String(value));
  return Object.entries(value)
    .flatMap(([name, inner]) =>
      [inner].flat().flatMap((one) => (one === undefined ? [] : `<${name}>${contentOf(one)}</${name}>`)),
    )
    .join('');
}

export function documentOf(root: string, content: Xml): string {
  const namespace = root === 'Error' ? '' : ' xmlns="http://s3.amazonaws.com/doc/2006-03-01/"';
  return `<?xml version="1.0" encoding="UTF-8"?>\n<${root}${namespace}>${contentOf(content)}</${root}>`;
}
