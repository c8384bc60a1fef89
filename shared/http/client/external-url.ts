import { unescape as percentDecoded } from 'node:querystring';
import * as v from 'valibot';

/** Another system's URL, taken apart so that messages and logs can name `origin` and nothing secret. */
export interface ExternalAddress {
  origin: string;
  /** With the query. */
  path: string;
  headers: Record<string, string>;
}

export const ExternalUrl = v.pipe(
  v.string(),
  v.check((url) => /^https?:\/\//i.test(url) && URL.canParse(url), 'must be an http or https URL'),
  v.transform((text): ExternalAddress => {
    const { origin, pathname, search, username, password } = new URL(text);
    const pair = Buffer.from(percentDecoded(`${username}:${password}`)).toString('base64');
    return { origin, path: pathname + search, headers: username || password ? { authorization: `Basic ${pair}` } : {} };
  }),
);
