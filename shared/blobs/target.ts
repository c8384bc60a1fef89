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

function spellingOf(text: string): string {
  const address = bucketAddressOf(text);
  if (address) return bucketTarget(address);
  // No shell has replaced the tilde in a variable, or behind an equals sign.
  return /^mongo(db)?$/i.test(text) ? mongoTarget : resolve(text.replace(/^~(?=$|[/\\])/, () => homedir()));
}

export const BlobTarget = v.pipe(
  v.string(),
  v.trim(),
  // A mistyped address must not become a folder of that name.
  v.check(
    (text) => bucketAddressOf(text) !== undefined || !/^$|^s3$|^[a-z][\w+.-]+:|\0/i.test(text),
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
