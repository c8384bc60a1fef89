import type { Corpus } from '../corpus.ts';

/** A running system that keeps three copies. */
export interface Rig {
  /** May move the corpus' folder. Resolves once all three copies are on disk. */
  copy(corpus: Corpus): Promise<void>;
  verify(corpus: Corpus): Promise<void>;
}

/** One that also serves files. */
export interface ServingRig extends Rig {
  read(name: string): Promise<AsyncIterable<Uint8Array>>;
}

export const three = ['a', 'b', 'c'];
