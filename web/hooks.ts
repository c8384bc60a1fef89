import { useEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../shared/base/errors.ts';

/** The window has the listener of the first rendering for as long as the component is there. */
export function useListener(type: string, listener: (event: Event) => void): void {
  useEffect(() => {
    addEventListener(type, listener);
    return () => removeEventListener(type, listener);
  }, []);
}

export function useHash(): string {
  const [hash, setHash] = useState(location.hash);
  useListener('hashchange', () => setHash(location.hash));
  return hash;
}

export interface Polled<T> {
  /** The last good answer. It stays through a failure, and until the first answer for a new key. */
  value?: T;
  error?: string;
}

/** Loads at once whenever `key` changes, then again `everyMs` after each answer, so slow answers never pile up. */
export function usePoll<T>(load: (signal: AbortSignal) => Promise<T>, key: unknown, everyMs: number): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  const latest = useRef(load);
  latest.current = load;
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const poll = async (): Promise<void> => {
      const news = await latest.current(stop.signal).then(
        (value) => ({ value, error: undefined }),
        (error) => ({ error: messageOf(error) }),
      );
      if (stop.signal.aborted) return;
      setPolled((before) => ({ ...before, ...news }));
      timer = window.setTimeout(poll, everyMs);
    };
    poll();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [JSON.stringify(key), everyMs]);
  return polled;
}
