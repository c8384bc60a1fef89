import { decode, encode } from '@msgpack/msgpack';
import { DropmeshError, type ErrorBody } from '../shared/base/errors.ts';

export type Query = Record<string, string | number | boolean | undefined>;

export interface Call {
  query?: Query;
  body?: Blob | string;
  /** Only to sign in. From then on a cookie stands for it. */
  token?: string;
  signal?: AbortSignal;
  /** 0 waits for as long as it takes. */
  timeoutMs?: number;
  onSent?: (bytes: number) => void;
}

export interface Answer {
  status: number;
  bytes: ArrayBuffer;
  header(name: string): string | null;
}

const defaultTimeoutMs = 15_000;

/** The window gets this event, with the cause as its `detail`, when a node refuses the session. */
export const signedOut = 'signed-out';

/** Below the page's own path, wherever a gateway or another app has put it. */
export function urlOf(path: string, query: Query = {}): string {
  const url = new URL(path, location.origin + location.pathname.replace(/\/?$/, '/'));
  for (const [name, value = ''] of Object.entries(query)) if (value !== '') url.searchParams.set(name, String(value));
  return url.href;
}

function unexpected({ status }: Answer): DropmeshError {
  if (status === 413) return new DropmeshError('too_large', 'the gateway takes no file this large');
  return new DropmeshError('bad_reply', `the reply, with status ${status}, is not a node's`);
}

export function jsonOf<T>(answer: Answer): T {
  if (!answer.header('content-type')?.includes('json')) throw unexpected(answer);
  return JSON.parse(new TextDecoder().decode(answer.bytes));
}

function refusalOf(answer: Answer): DropmeshError {
  const { error } = jsonOf<{ error?: ErrorBody }>(answer);
  return error?.message ? new DropmeshError(error.code, error.message) : unexpected(answer);
}

/** Built on XMLHttpRequest, since fetch cannot tell how much of a body has gone out. */
function send(method: string, path: string, call: Call): Promise<Answer> {
  const { query, body, token, signal, timeoutMs = defaultTimeoutMs, onSent } = call;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest();
    const abort = (): void => xhr.abort();
    xhr.open(method, urlOf(path, query));
    // With this, a refusal does not have the browser ask for a password.
    xhr.setRequestHeader('x-requested-with', 'dropmesh');
    if (token) xhr.setRequestHeader('authorization', `Bearer ${token}`);
    xhr.responseType = 'arraybuffer';
    xhr.timeout = timeoutMs;
    if (onSent) xhr.upload.onprogress = ({ loaded }) => onSent(loaded);
    xhr.onload = () =>
      resolve({ status: xhr.status, bytes: xhr.response, header: (name) => xhr.getResponseHeader(name) });
    xhr.onerror = () => reject(new DropmeshError('unreachable', 'the connection to the node failed'));
    xhr.ontimeout = () => reject(new DropmeshError('timeout', `the node gave no answer in ${timeoutMs / 1000} s`));
    xhr.onabort = () => reject(signal?.reason);
    xhr.onloadend = () => signal?.removeEventListener('abort', abort);
    signal?.addEventListener('abort', abort);
    xhr.send(body);
  });
}

export async function request(method: string, path: string, call: Call = {}): Promise<Answer> {
  const answer = await send(method, path, call);
  if (answer.status < 300) return answer;
  const refusal = refusalOf(answer);
  if (answer.status === 401 && !call.token) dispatchEvent(new CustomEvent(signedOut, { detail: refusal.message }));
  throw refusal;
}

export const pack = (value: unknown): Uint8Array<ArrayBuffer> =>
  new Uint8Array(encode(value, { ignoreUndefined: true }));

/** Calls a method of one of the node's services. */
export async function rpc<T>(service: string, method: string, input: unknown): Promise<T> {
  const { bytes } = await request('POST', `rpc/${service}/${method}`, { body: new Blob([pack(input)]) });
  return (bytes.byteLength > 0 ? decode(bytes) : undefined) as T;
}
