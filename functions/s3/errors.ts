import { DropmeshError } from '../../shared/base/errors.ts';
import { documentOf, xmlHeaders } from './xml.ts';

const statusByCode = {
  AuthorizationHeaderMalformed: 400,
  AuthorizationQueryParametersError: 400,
  InvalidArgument: 400,
  InvalidRequest: 400,
  InvalidURI: 400,
  AccessDenied: 403,
  InvalidAccessKeyId: 403,
  RequestTimeTooSkewed: 403,
  SignatureDoesNotMatch: 403,
  NoSuchBucket: 404,
  NoSuchKey: 404,
  NoSuchVersion: 404,
  MethodNotAllowed: 405,
  PreconditionFailed: 412,
  InvalidPartNumber: 416,
  InvalidRange: 416,
  InternalError: 500,
  NotImplemented: 501,
  ServiceUnavailable: 503,
} as const;

type S3Code = keyof typeof statusByCode;

const ownCodes: Record<string, S3Code> = {
  bad_request: 'InvalidURI',
  bad_cursor: 'InvalidArgument',
  bad_range: 'InvalidRange',
  unauthorized: 'InvalidAccessKeyId',
  forbidden: 'AccessDenied',
  deleted: 'NoSuchKey',
  internal: 'InternalError',
};

export function s3Error(code: S3Code, message: string): DropmeshError {
  return new DropmeshError(`s3.${code}`, message);
}

/** Any other failure is one that may pass. A client must never take it for a file that is not there. */
export function inS3Terms({ code }: DropmeshError): { code: S3Code; status: (typeof statusByCode)[S3Code] } {
  const own = code.startsWith('s3.') ? (code.slice(3) as S3Code) : (ownCodes[code] ?? 'ServiceUnavailable');
  return { code: own, status: statusByCode[own] };
}

export function errorDocumentOf(error: DropmeshError, path?: string): string {
  return documentOf('Error', { Code: inS3Terms(error).code, Message: error.message, Resource: path });
}

/** For a request that reaches no route. */
export function refuseInXml(error: DropmeshError): Response {
  return new Response(errorDocumentOf(error), { status: inS3Terms(error).status, headers: xmlHeaders });
}
