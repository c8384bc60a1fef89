import { useState } from 'preact/hooks';
import { useListener } from './load.ts';

// The address holds the view, as `#page?name=value`, so that a view can be shared and Back undoes a step.

export type Params = Record<string, string | undefined>;

export interface Route {
  page: string;
  params: Params;
  /** Counts the links that were followed. A page starts afresh with each. */
  visit: number;
}

const paramsChanged = 'params-changed';

export function linkTo(page: string, params: Params = {}): string {
  const query = new URLSearchParams(
    Object.entries(params).filter((pair): pair is [string, string] => Boolean(pair[1])),
  );
  return `#${page}${query.size > 0 ? `?${query}` : ''}`;
}

export function readAddress(): Omit<Route, 'visit'> {
  const [, page = '', query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** For a filter: it leaves the focus and the history alone, and goes back to the first page. */
export function changeParams(changes: Params): void {
  const { page, params } = readAddress();
  history.replaceState(null, '', location.href.split('#')[0] + linkTo(page, { ...params, cursor: '', ...changes }));
  dispatchEvent(new Event(paramsChanged));
}

export function useRoute(): Route {
  const [route, setRoute] = useState({ ...readAddress(), visit: 0 });
  useListener('hashchange', () => setRoute(({ visit }) => ({ ...readAddress(), visit: visit + 1 })));
  useListener(paramsChanged, () => setRoute(({ visit }) => ({ ...readAddress(), visit })));
  return route;
}

/** Another node's console. Behind the gateway its own URL is out of reach, and its console lies beside this one. */
export function consoleOf({ name, url }: { name: string; url: string }): string {
  const gateway = /^(.*\/nodes\/)[^/]+\/?$/.exec(location.pathname)?.[1];
  return gateway ? `${location.origin}${gateway}${name}/` : url;
}
