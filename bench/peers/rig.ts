import type { Corpus } from '../corpus.ts';

/** A running system that keeps three copies. */
export interface Rig {
  /** May move the corpus' folder. Resolves once all three copies are on disk. */
  copy(corpus: Corpus): Promise<void>;
  verify(corpus: Corpus): Promise<void>;
}

/** One that also serves files. */
export interface HttpRig extends Rig {
  urlOf(name: string): string;
}

/** Where rclone finds the files over S3. */
export interface S3Remote {
  path: string;
  env: NodeJS.ProcessEnv;
}

export const three = ['a', 'b', 'c'];
