import { hash } from 'node:crypto';
import * as v from 'valibot';
import { limits } from '../../shared/base/limits.ts';
import type { Access, Caller } from '../../shared/http/server/access.ts';
import type { RequestContext } from '../../shared/http/server/app.ts';
import { decodePath, encodePart, encodePath, targetOf } from '../../shared/http/server/path.ts';
import { hmac, isSameSignature } from '../../shared/http/server/signature.ts';
import { KeyName } from '../../shared/protocol/access-keys.ts';
import { s3Error } from './errors.ts';

// AWS's Signature Version 4. The SDKs can make one only from the secret, of which a node has just the hash.

const algorithm = 'AWS4-HMAC-SHA256';

interface Signed {
  credential: string;
  signedHeaders: string;
  signature: string;
  /** As 20260131T120000Z. */
  date: string;
  payloadHash: string;
  /** Only a presigned URL has it. */
  expires?: string;
}

function fromHeaders(c: RequestContext, authorization: string): Signed {
  const field = (name: string): string => new RegExp(`[ ,]${name}=([^ ,]+)`).exec(authorization)?.[1] ?? '';
  const date = new Date(c.req.header('date') ?? '').toJSON()?.replace(/[-:]|\.\d+/g, '');
  return {
    credential: field('Credential'),
    signedHeaders: field('SignedHeaders'),
    signature: field('Signature'),
    date: c.req.header('x-amz-date') ?? date ?? '',
    payloadHash: c.req.header('x-amz-content-sha256') ?? hash('sha256', ''),
  };
}

function fromQuery(query: URLSearchParams): Signed {
  const field = (name: string): string => query.get(`X-Amz-${name}`) ?? '';
  return {
    credential: field('Credential'),
    signedHeaders: field('SignedHeaders'),
    signature: field('Signature'),
    date: field('Date'),
    payloadHash: field('Content-Sha256') || 'UNSIGNED-PAYLOAD',
    expires: field('Expires'),
  };
}

function signedOf(c: RequestContext, query: URLSearchParams): Signed {
  const authorization = c.req.header('authorization');
  if (query.get('X-Amz-Algorithm') === algorithm) return fromQuery(query);
  if (authorization?.startsWith(`${algorithm} `)) return fromHeaders(c, authorization);
  if (!authorization && !query.has('AWSAccessKeyId') && !query.has('X-Amz-Algorithm'))
    throw s3Error(
      'AccessDenied',
      "the request is not signed: the access key is a key's name, and the secret its secret",
    );
  throw s3Error('InvalidRequest', `only ${algorithm} is supported; for boto3, set signature_version to s3v4`);
}

function timeOf({ date }: Signed): number {
  const [, ...parts] = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/.exec(date) ?? [];
  return Date.parse(`${parts.slice(0, 3).join('-')}T${parts.slice(3).join(':')}Z`);
}

function checkForm(signed: Signed): void {
  const { credential, signedHeaders, signature, date, expires } = signed;
  const refuse = (cause: string): never => {
    throw s3Error(expires === undefined ? 'AuthorizationHeaderMalformed' : 'AuthorizationQueryParametersError', cause);
  };
  if (!signature || Number.isNaN(timeOf(signed)))
    refuse('a signature and a date such as 20260131T120000Z are required');
  if (!new RegExp(`/${date.slice(0, 8)}/[^/]*/s3/aws4_request$`).test(credential))
    refuse("the credential must read KEY/DAY/REGION/s3/aws4_request, with the request's own day");
  if (!signedHeaders.split(';').every((name) => /^[\w!#$%&'*+.^`|~-]+$/.test(name)))
    refuse('SignedHeaders must be names of headers, with a semicolon between two');
  if (!signedHeaders.split(';').includes('host')) refuse('the header host must be signed');
  if (expires !== undefined && !(/^\d+$/.test(expires) && Number(expires) * 1000 <= limits.presignedLifeMs))
    refuse(`X-Amz-Expires must be at most ${limits.presignedLifeMs / 1000} seconds`);
}

function checkTime(signed: Signed): void {
  const age = Date.now() - timeOf(signed);
  if (signed.expires === undefined && Math.abs(age) > limits.signatureSkewMs)
    throw s3Error('RequestTimeTooSkewed', "the request's date is more than 15 minutes from this node's clock");
  if (age < -limits.signatureSkewMs) throw s3Error('AccessDenied', 'Request is not valid yet');
  if (age > Number(signed.expires) * 1000) throw s3Error('AccessDenied', 'Request has expired');
}

function canonicalRequest(c: RequestContext, path: string, query: URLSearchParams, signed: Signed): Buffer {
  const pairs = [...query]
    .filter(([name]) => name !== 'X-Amz-Signature')
    // The space sorts before every escaped character, so the names decide first.
    .map((pair) => pair.map(encodePart).join(' '))
    .sort()
    .map((pair) => pair.replace(' ', '='));
  const headers = signed.signedHeaders
    .split(';')
    .map((name) => `${name}:${c.req.header(name)?.replace(/ +/g, ' ') ?? ''}\n`);
  const lines = [c.req.method, path, pairs.join('&'), headers.join(''), signed.signedHeaders, signed.payloadHash];
  // Node has read the headers' bytes as Latin-1.
  return Buffer.from(lines.join('\n'), 'latin1');
}

export async function admitS3(access: Access, c: RequestContext, query: URLSearchParams): Promise<Caller> {
  const demand = { right: 'read', scoped: true } as const;
  if (access.isOpen) return access.admit(c, demand);
  const signed = signedOf(c, query);
  checkForm(signed);
  checkTime(signed);
  const parts = signed.credential.split('/');
  const [name, scope] = [parts.slice(0, -4).join('/'), parts.slice(-4)];
  const [path] = targetOf(c);
  // AWS escapes the path anew, and some clients sign it as they send it.
  const texts = [...new Set([encodePath(decodePath(path)), path])].map((form) =>
    [algorithm, signed.date, scope.join('/'), hash('sha256', canonicalRequest(c, form, query, signed))].join('\n'),
  );
  const isSignedWith = (key: Buffer): boolean =>
    texts.some((text) => isSameSignature([...scope, text].reduce(hmac, key).toString('hex'), signed.signature));
  const caller = v.is(KeyName, name) ? await access.admitSigned(c, demand, name, isSignedWith) : 'unknown';
  if (caller === 'unknown')
    throw s3Error(
      'InvalidAccessKeyId',
      'no key has this name; a token will not do, so make one with `dropmesh key add`',
    );
  if (caller === 'mismatch')
    throw s3Error('SignatureDoesNotMatch', "the signature does not match: check the key's secret");
  return caller;
}
