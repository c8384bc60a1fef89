import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { duration, epochMs, queryDate, section } from '../base/values.ts';
import { ByteCount, Sha256 } from './file.ts';
import { KeyScope } from './scope.ts';
import { rights } from './service.ts';

export const keyRights = ['read', 'send', 'delete', 'admin'] as const;
export const KeyRight = v.picklist(keyRights, `must be among ${keyRights.join(', ')}`);

export const KeyName = v.pipe(
  v.string(),
  v.regex(/^[a-zA-Z0-9][\w.@-]{0,63}$/, 'must be a letter or digit and up to 63 more of those, or of _ . @ -'),
);

const Rights = v.pipe(v.array(KeyRight, 'must be a list of rights'), v.nonEmpty('must name a right'));

/** Gives the moment, for a key that is made at `now`. */
export const Expiry = v.union(
  [
    v.pipe(
      duration(0, limits.keyLifeMs),
      v.transform((ms) => (now: number) => now + ms),
    ),
    v.pipe(
      queryDate,
      v.transform((at) => (_now: number) => at),
    ),
  ],
  'must be a duration such as 90d, or a date such as 2030-01-31',
);

/** The body of POST /keys. */
export const KeyRequest = section({ name: KeyName, can: Rights, ...KeyScope.entries, expires: v.optional(Expiry) });

/** A key as /keys shows it. */
export const KeyInfo = v.object({
  name: v.string(),
  can: v.array(KeyRight),
  producers: v.nullable(v.array(v.string())),
  prefix: v.nullable(v.string()),
  state: v.picklist(['active', 'expired', 'revoked']),
  createdAt: v.string(),
  createdBy: v.string(),
  expiresAt: v.nullable(v.string()),
  revokedAt: v.nullable(v.string()),
});
export type KeyInfo = v.InferOutput<typeof KeyInfo>;

/** The nodes that a reply does not speak for: those that did not answer, and those whose release lacks the feature. */
export const Absent = v.object({ silent: v.array(v.string()), older: v.array(v.string()) });
export type Absent = v.InferOutput<typeof Absent>;

export const NewKey = v.object({ ...KeyInfo.entries, secret: v.string(), ...Absent.entries });
export type NewKey = v.InferOutput<typeof NewKey>;

/** `descendants` are the keys that were made with this one, and end with it. */
export const RevokedKey = v.object({ ...KeyInfo.entries, descendants: v.array(v.string()), ...Absent.entries });
export type RevokedKey = v.InferOutput<typeof RevokedKey>;

export const KeyList = v.object({ keys: v.array(KeyInfo), ...Absent.entries });
export type KeyList = v.InferOutput<typeof KeyList>;

/** The reply of /session: who asks, and what they may do. */
export const Session = v.object({
  /** A key's name, or a token's kind in brackets. */
  name: v.string(),
  can: v.array(v.picklist(rights)),
  ...v.pick(KeyInfo, ['producers', 'prefix', 'expiresAt']).entries,
  /** `none` on a node without tokens. */
  by: v.picklist(['cookie', 'header', 'none']),
  /** False with --no-delete. */
  deletes: v.boolean(),
});
export type Session = v.InferOutput<typeof Session>;

// What stores keep and tell each other. No record ever changes or goes, so they agree once they have the same ids.

/** `revoked:NAME/GENERATION`. Keys that were given one name on two nodes at once share it, and so end together. */
const RevocationId = v.pipe(v.string(), v.regex(/^revoked:[\w.@-]{1,64}\/\d{1,9}$/));

export const KeyRecord = v.object({
  /** The hash of its secret. */
  _id: Sha256,
  name: KeyName,
  /** One more each time that the name is used again. */
  generation: ByteCount,
  can: Rights,
  ...KeyScope.entries,
  createdAt: epochMs,
  createdBy: v.string(),
  expiresAt: v.optional(epochMs),
  /** The revocations that end it: its own, then those of the key that made it. */
  endedBy: v.pipe(v.array(RevocationId), v.nonEmpty(), v.maxLength(limits.keyDepth)),
});
export type KeyRecord = v.InferOutput<typeof KeyRecord>;

export const Revocation = v.object({ _id: RevocationId, revokedAt: epochMs });
export type Revocation = v.InferOutput<typeof Revocation>;

export const AccessRecord = v.union([KeyRecord, Revocation]);
export type AccessRecord = v.InferOutput<typeof AccessRecord>;
