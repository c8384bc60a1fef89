/** Where in a value something is, and what it is. */
type Loss = [path: string, what: string];

function lossInObject(value: object, isStrict: boolean): Loss | undefined {
  if (value instanceof Uint8Array) return undefined;
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? ['', 'an invalid Date'] : undefined;
  const isList = Array.isArray(value);
  const keys = isList ? value.keys() : Object.keys(value);
  if (!isList) {
    const prototype = Object.getPrototypeOf(value);
    // An instance of a class travels as its fields. A Map or a URL keeps what it has elsewhere.
    const isOpaque =
      prototype !== null &&
      prototype !== Object.prototype &&
      (Object.prototype.toString.call(value) !== '[object Object]' ||
        (Object.getPrototypeOf(prototype) !== null && (keys as string[]).length === 0));
    if (isOpaque) return ['', `of the class ${value.constructor?.name}`];
    if (Object.hasOwn(value, '__proto__')) return ['.__proto__', 'a key that no receiver takes'];
  }
  // A list's other keys come after its indexes.
  const lastKey = isList && isStrict ? Object.keys(value).at(-1) : undefined;
  if (lastKey && !/^\d+$/.test(lastKey)) return [`.${lastKey}`, 'a field, which a list cannot hold'];
  for (const key of keys) {
    const item = (value as Record<string, unknown>)[key];
    if (isStrict && typeof key === 'string' && !key.isWellFormed())
      return ['', 'keyed by text that is not valid Unicode'];
    if (item === undefined && isList && isStrict) return [`.${key}`, 'undefined, which a list cannot hold'];
    const loss = lossIn(item, isStrict);
    if (loss) return [`.${key}${loss[0]}`, loss[1]];
  }
  return undefined;
}

/**
 * The first part of a value that would not arrive as it is. Unless `isStrict`, undefined in a list may become null, and
 * half a surrogate pair may become U+FFFD: a watcher has to report on files whatever their names.
 */
export function lossIn(value: unknown, isStrict: boolean): Loss | undefined {
  if (typeof value === 'object') return value === null ? undefined : lossInObject(value, isStrict);
  if (isStrict && typeof value === 'string' && !value.isWellFormed()) return ['', 'not valid Unicode'];
  return /^(bigint|function|symbol)$/.test(typeof value) ? ['', `a ${typeof value}`] : undefined;
}
