import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../shared/base/errors.ts';

export function useListener<E extends Event>(type: string, listener: (event: E) => void): void {
  const latest = useRef(listener);
  latest.current = listener;
  useLayoutEffect(() => {
    const call = (event: Event): void => latest.current(event as E);
    addEventListener(type, call);
    return () => removeEventListener(type, call);
  }, [type]);
}

const changed = 'changed';

/** Has all that is on show read again, after this page has changed something. */
export function reload(): void {
  dispatchEvent(new Event(changed));
}

export interface Load<T> {
  /** The last good answer for the present key. It stays through a failure. */
  value?: T;
  error?: string;
}

/**
 * The one way in which the page gets data. It loads whenever `key` changes, after each `reload`, and `everyMs` after
 * each answer, so slow answers never pile up.
 */
export function useLoad<T>(load: (signal: AbortSignal) => Promise<T>, key: unknown, everyMs?: number): Load<T> {
  const name = JSON.stringify(key);
  const [loaded, setLoaded] = useState<Load<T> & { name?: string }>({});
  const [reloads, setReloads] = useState(0);
  useListener(changed, () => setReloads((count) => count + 1));
  const latest = useRef(load);
  latest.current = load;
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const poll = async (): Promise<void> => {
      const news: Load<T> = await latest.current(stop.signal).then(
        (value) => ({ value, error: undefined }),
        (error) => ({ error: messageOf(error) }),
      );
      if (stop.signal.aborted) return;
      setLoaded((before) => ({ ...(before.name === name && before), ...news, name }));
      if (everyMs) timer = window.setTimeout(poll, everyMs);
    };
    poll();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [name, everyMs, reloads]);
  return loaded.name === name ? loaded : {};
}

export interface Action {
  busy: boolean;
  error?: string;
  /** Does nothing while the last one is still at work. */
  run(work: () => Promise<unknown>): Promise<string | undefined>;
}

/** The one way in which the page changes something. `run` resolves with the error, if there is one. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, 'run'>>({ busy: false });
  const working = useRef(false);
  async function run(work: () => Promise<unknown>): Promise<string | undefined> {
    if (working.current) return undefined;
    working.current = true;
    setState({ busy: true });
    const error = await work().then(() => undefined, messageOf);
    working.current = false;
    setState({ busy: false, error });
    reload();
    return error;
  }
  return { ...state, run };
}
