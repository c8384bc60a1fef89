import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import * as v from 'valibot';

// What a person calls a place: `mongo`, a folder, or s3://BUCKET/PREFIX. Each place has one spelling once it is parsed.

export const mongoTarget = 'mongo';

export interface BucketAddress {
  bucket: string;
  /** Empty, or ending in a slash. */
  prefix: string;
  profile?: string;
}

export function bucketAddressOf(target: string): BucketAddress | undefined {
  const [, bucket, path = '', profile] =
    /^s3:\/\/([\w][\w.-]{1,254})(\/[^?]*)?(?:\?profile=([^&]+))?$/i.exec(target) ?? [];
  const parts = path.split('/').filter(Boolean);
  if (!bucket || parts.some((part) => /^\.\.?$/.test(part))) return undefined;
  return { bucket, prefix: parts.map((part) => `${part}/`).join(''), profile };
}

function bucketTarget({ bucket, prefix, profile }: BucketAddress): string {
  return `s3://${`${bucket}/${prefix}`.slice(0, -1)}${profile ? `?profile=${profile}` : ''}`;
}

/** No shell has replaced the tilde in a variable, or behind an equals sign. */
export function pathOf(text: string): string {
  return resolve(text.replace(/^~(?=$|[/\\])/, () => homedir()));
}

function spellingOf(text: string): string {
  const address = bucketAddressOf(text);
  if (address) return bucketTarget(address);
  return /^mongo(db)?$/i.test(text) ? mongoTarget : pathOf(text);
}

function without(mistake: RegExp, rule: string): v.CheckAction<string, string> {
  return v.check((text) => !mistake.test(text), rule);
}

/** A mistyped target must not become a new folder of that name, perhaps inside a container, and be given the bytes. */
export const BlobTarget = v.pipe(
  v.string(),
  v.trim(),
  without(/^["'`“”„‘’]|["'`“”‘’]$/, 'must not have quotes as a part of its name'),
  without(/[\p{Cc}\u200b\ufeff]/u, 'must not have an invisible character in it'),
  without(/^(~[^/\\]|\$|%\w+%)|\$\{/, 'must not have a ~ or a variable that no shell has replaced'),
  without(/\s#\s|[,;\s]s3:/i, 'must be one place, with no comment after it'),
  v.check(
    (text) => bucketAddressOf(text) !== undefined || !/^$|^s3($|\/\/)|^:?[a-z][\w+.-]+:/i.test(text),
    'must be mongo, a folder or s3://BUCKET/PREFIX; the endpoint and the credentials go in the AWS_* variables',
  ),
  v.transform(spellingOf),
);

/** A place of its own for one of several nodes. */
export function targetBelow(target: string, name: string): string {
  const address = bucketAddressOf(target);
  if (address) return bucketTarget({ ...address, prefix: `${address.prefix}${name}/` });
  return target === mongoTarget ? target : join(target, name);
}
