import { DropmeshError, type ErrorBody } from '../shared/base/errors.ts';

export interface Call {
  query?: Record<string, string | number>;
  body?: Blob | string;
  signal?: AbortSignal;
  /** 0 waits for as long as it takes. */
  timeoutMs?: number;
  onSent?: (bytes: number) => void;
}

export interface Answer<T> {
  status: number;
  body: T;
  /** The time by the server's clock, which a laptop's may be far from. */
  at: number;
}

const defaultTimeoutMs = 15_000;

/** Below the page's own path, wherever a gateway or another app has put it. */
export function urlOf(path: string, query: Call['query'] = {}): string {
  const url = new URL(path, location.origin + location.pathname.replace(/\/?$/, '/'));
  for (const [name, value] of Object.entries(query)) if (value !== '') url.searchParams.set(name, String(value));
  return url.href;
}

function refusalOf({ status, response }: XMLHttpRequest): DropmeshError {
  const error: ErrorBody | undefined = response?.error;
  if (error?.message) return new DropmeshError(error.code, error.message);
  if (status === 413) return new DropmeshError('too_large', 'the gateway takes no file this large');
  return new DropmeshError('bad_reply', `the reply, with status ${status}, is not a node's`);
}

/** Built on XMLHttpRequest, since fetch cannot tell how much of a body has gone out. */
export function request<T>(method: string, path: string, call: Call = {}): Promise<Answer<T>> {
  const { query, body, signal, timeoutMs = defaultTimeoutMs, onSent } = call;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest();
    const abort = (): void => xhr.abort();
    xhr.open(method, urlOf(path, query));
    xhr.responseType = 'json';
    xhr.timeout = timeoutMs;
    if (onSent) xhr.upload.onprogress = ({ loaded }) => onSent(loaded);
    xhr.onload = () => {
      if (xhr.status >= 300 || (xhr.response === null && method !== 'DELETE')) return reject(refusalOf(xhr));
      const at = Date.parse(xhr.getResponseHeader('date') ?? '') || Date.now();
      resolve({ status: xhr.status, body: xhr.response, at });
    };
    xhr.onerror = () => reject(new DropmeshError('unreachable', 'the connection to the node failed'));
    xhr.ontimeout = () => reject(new DropmeshError('timeout', `the node gave no answer in ${timeoutMs / 1000} s`));
    xhr.onabort = () => reject(signal?.reason);
    xhr.onloadend = () => signal?.removeEventListener('abort', abort);
    signal?.addEventListener('abort', abort);
    xhr.send(body);
  });
}
