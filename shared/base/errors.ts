const statusByCode = {
  bad_request: 400,
  bad_json: 400,
  bad_hex: 400,
  bad_batch: 400,
  bad_checksum: 400,
  bad_index: 400,
  bad_cursor: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  unknown_method: 404,
  unknown_node: 404,
  too_slow: 408,
  conflict: 409,
  incomplete: 409,
  locked: 409,
  not_holder: 409,
  older_release: 409,
  deleted: 410,
  purged: 410,
  length_required: 411,
  too_large: 413,
  bad_range: 416,
  internal: 500,
  cannot_start: 500,
  source_changed: 500,
  source_stuck: 500,
  unreachable: 502,
  bad_reply: 502,
  behind: 503,
  blobs_unavailable: 503,
  busy: 503,
  folder_unavailable: 503,
  damaged: 503,
  peer_disabled: 503,
  retired: 503,
  search_unavailable: 503,
  short_of_copies: 503,
  store_unavailable: 503,
  store_format: 503,
  timeout: 504,
  store_full: 507,
} as const;

type OwnCode = keyof typeof statusByCode;

/** A plug-in's codes have a dot, as in `stock.empty`, so that none of ours can ever collide with one. */
export type ErrorCode = OwnCode | `${string}.${string}`;

export function isErrorCode(code: unknown): code is ErrorCode {
  return typeof code === 'string' && (Object.hasOwn(statusByCode, code) || /^[\w-]{1,64}\.[\w.-]{1,64}$/.test(code));
}

export interface ErrorBody {
  code: ErrorCode;
  message: string;
}

/** The one error class. Its message is fit to show a client; internals travel in `cause`. */
export class DropmeshError extends Error {
  override readonly name = 'DropmeshError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, cause?: unknown) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
  }

  /** A plug-in may have its own copy of this package, and so of this class. */
  static override [Symbol.hasInstance](value: unknown): value is DropmeshError {
    return value instanceof Error && value.name === 'DropmeshError';
  }

  get status(): (typeof statusByCode)[OwnCode] | 422 {
    return Object.hasOwn(statusByCode, this.code) ? statusByCode[this.code as OwnCode] : 422;
  }

  get body(): ErrorBody {
    return { code: this.code, message: this.message };
  }
}

/** Matches our own codes and the system's, such as ENOENT. */
export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && 'code' in error && codes.includes(String(error.code));
}

/** MongoDB's driver passes on the socket's own error if the connection breaks while it sends a command. */
export function isBrokenConnection(error: unknown): boolean {
  const { syscall = '' } = (error ?? {}) as { syscall?: string };
  const codes = ['ECONNRESET', 'ECONNABORTED', 'ETIMEDOUT', 'EHOSTUNREACH', 'ENETUNREACH'];
  // Node's own EPIPE, for a write after the server has hung up, names no system call.
  return hasCode(error, 'EPIPE') || (['read', 'write'].includes(syscall) && hasCode(error, ...codes));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
