import { readFileSync } from 'node:fs';
import * as v from 'valibot';
import { messageOf } from '../../shared/base/errors.ts';
import { check, duration } from '../../shared/base/values.ts';
import { BlobKey } from '../../shared/blobs/cipher.ts';
import type { BlobSettings } from '../../shared/blobs/settings.ts';
import { checkedBlobSettings } from '../../shared/blobs/settings.ts';
import { BlobTarget, pathOf } from '../../shared/blobs/target.ts';
import type { Flags, Values } from './command.ts';
import { usageError } from './command.ts';
import { Text } from './flags.ts';

const KeyFile = v.pipe(
  Text,
  v.trim(),
  v.check((text) => !/^\W*[\da-f]{60,}\W*$/i.test(text), 'must name a file that has the key, and not be the key'),
  v.transform(pathOf),
);

export const blobFlags = {
  blobs: {
    schema: v.optional(BlobTarget),
    value: 'TARGET',
    help: 'Where large bytes go: mongo, a folder or s3://BUCKET/PREFIX',
  },
  'cold-blobs': { schema: v.optional(BlobTarget), value: 'TARGET', help: 'Where the bytes of older files move to' },
  'cold-after': {
    schema: v.optional(duration()),
    value: 'TIME',
    help: 'How long after they were stored (default 90d)',
  },
  'blob-key': {
    schema: v.optional(KeyFile),
    value: 'FILE',
    secret: true,
    help: 'Encrypt what goes to a folder or a bucket with the 64 hex digits in this file',
  },
} satisfies Flags;

function readKey(path: string): Buffer {
  try {
    return check(BlobKey, readFileSync(path, 'utf8'), 'bad_request', 'its text');
  } catch (error) {
    throw usageError(`--blob-key ${path}: ${messageOf(error)}`);
  }
}

export function blobSettingsOf(options: Values<typeof blobFlags>, targetIfNew?: string): BlobSettings {
  const { blobs: target, 'cold-blobs': coldTarget, 'cold-after': coldAfterMs, 'blob-key': keyFile } = options;
  // The AWS command line reads this one, and its library for JavaScript does not.
  if (process.env.AWS_DEFAULT_REGION) process.env.AWS_REGION ||= process.env.AWS_DEFAULT_REGION;
  // It warns that its later releases need Node 22. The one that is bundled here does not.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const settings = { target, targetIfNew, coldTarget, coldAfterMs, key: keyFile ? readKey(keyFile) : undefined };
  return checkedBlobSettings(settings, ['--blobs', '--cold-blobs', '--cold-after']);
}
