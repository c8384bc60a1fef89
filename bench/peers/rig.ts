import type { Corpus } from '../corpus.ts';

/** A running system that keeps three copies. */
export interface Rig {
  /** May move the corpus' folder. Resolves once all three copies are on disk. */
  copy(corpus: Corpus): Promise<void>;
  verify(corpus: Corpus): Promise<void>;
}

/** One that also serves files. */
export interface ServingRig extends Rig {
  /** Reads a file with the system's usual client, and returns how many bytes came. */
  read(name: string): Promise<number>;
}

export const three = ['a', 'b', 'c'];
