import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { DropmeshError, hasCode, messageOf } from '../../shared/base/errors.ts';
import { isUnmounted, mountPointOf } from '../../shared/disk/mounts.ts';

const Saved = v.pipe(v.string(), v.parseJson(), v.object({ folder: v.string(), mountPoint: v.string() }));

/**
 * With the state elsewhere, nothing of ours vanishes when a share is unmounted, and its folder only looks empty. So the
 * state remembers which folder it is for, and where that was mounted.
 */
export class SourceMount {
  readonly #root: string;
  readonly #mountPoint: string;

  constructor(root: string, stateDir: string) {
    const path = join(stateDir, 'source.json');
    let saved: v.InferOutput<typeof Saved> | undefined;
    try {
      saved = v.parse(Saved, readFileSync(path, 'utf8'));
    } catch (error) {
      if (!hasCode(error, 'ENOENT'))
        throw new DropmeshError('cannot_start', `cannot read ${path}: ${messageOf(error)}`);
    }
    if (saved && saved.folder !== root)
      throw new DropmeshError('cannot_start', `${stateDir} has the state of ${saved.folder}; give each folder its own`);
    const present = mountPointOf(root);
    this.#root = root;
    this.#mountPoint = saved && isUnmounted(saved.mountPoint, present) ? saved.mountPoint : present;
    if (saved?.mountPoint === this.#mountPoint) return;
    writeFileSync(`${path}.new`, JSON.stringify({ folder: root, mountPoint: present }), { flush: true });
    renameSync(`${path}.new`, path);
  }

  get fault(): string | undefined {
    try {
      if (!isUnmounted(this.#mountPoint, mountPointOf(this.#root))) return undefined;
      return `${this.#root} is away: nothing is mounted at ${this.#mountPoint}; mount it again, or use a new --state-dir`;
    } catch (error) {
      return `${this.#root} is away: ${messageOf(error)}`;
    }
  }
}
