import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { Cipher } from './cipher.ts';
import { mongoTarget } from './target.ts';
import { WatchedPlace } from './watched-place.ts';

/** Where a node wants its large bytes. Targets are as `BlobTarget` spells them. */
export interface BlobSettings {
  target?: string;
  /** Without a `target`: for a store that was made under this setting. Any other keeps to MongoDB. */
  targetIfNew?: string;
  cold?: { target: string; afterMs: number };
  key?: Buffer;
}

/** From the settings as a person gives them, with what that person calls the three that must agree. */
export function checkedBlobSettings(
  { coldTarget, coldAfterMs, ...settings }: Omit<BlobSettings, 'cold'> & { coldTarget?: string; coldAfterMs?: number },
  [hot, cold, coldAfter]: [string, string, string],
): BlobSettings {
  if (!coldTarget && coldAfterMs !== undefined) throw new DropmeshError('bad_request', `${coldAfter} needs ${cold}`);
  if (!coldTarget) return settings;
  if (coldTarget === mongoTarget || coldTarget === (settings.target ?? settings.targetIfNew))
    throw new DropmeshError('bad_request', `${cold} must be a folder or a bucket, and not that of ${hot}`);
  return { ...settings, cold: { target: coldTarget, afterMs: coldAfterMs ?? limits.coldAfterMs } };
}

/** What one process keeps for its blob stores: the settings, and a connection to each place that it has used. */
export class BlobConnections {
  readonly settings: BlobSettings;
  readonly cipher: Cipher | undefined;
  readonly #places = new Map<string, WatchedPlace>();

  constructor(settings: BlobSettings) {
    this.settings = settings;
    this.cipher = settings.key && new Cipher(settings.key);
  }

  to(target: string): WatchedPlace {
    const place = this.#places.get(target) ?? new WatchedPlace(target);
    this.#places.set(target, place);
    return place;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#places.values()].map((place) => place.close()));
  }
}
