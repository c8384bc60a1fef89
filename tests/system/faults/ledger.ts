import { sha256 } from '../../support/files.ts';

export const nameOf = ({ producer, filename, sha256 }) => `${producer} ${filename} ${sha256}`;

/** What users have done and been told, and so what they may expect. */
export class Ledger {
  /** Every content that a name has had. One that is `unpromised` was overwritten, or its upload got no answer. */
  versions = [];
  /** By id: `{ file, certain, purged, restoring }` for each DELETE that was sent. `certain` means that it got 204. */
  deletions = new Map();
  /** The ids that a restore has answered with. */
  restored = [];
  /** By name: `{ producer, name, hashes }`, the last by path. It is `promised` once its producer may count on it. */
  runs = new Map();
  /** The secrets of the keys whose revocation has reached a store that is never wiped. */
  revoked = [];
  /** How often each thing was done. */
  counts = {};
  #names = 0;

  count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  newName(stem) {
    return `${stem}-${++this.#names}`;
  }

  expect(producer, filename, bytes, unpromised = false) {
    const version = { producer, filename, sha256: sha256(bytes), unpromised };
    this.versions.push(version);
    return version;
  }

  /** Gives the files of a new run by path, with its marker last. */
  newRun(producer, random) {
    const tree = Array.from({ length: random.int(1, 3) }, (_, i) => [i ? `deep/${i}` : 'first', someBytes(random)]);
    tree.push(['DONE', random.bytes(20)]);
    const hashes = Object.fromEntries(tree.map(([path, bytes]) => [path, sha256(bytes)]));
    const run = { producer, name: this.newName('run'), hashes, promised: false };
    this.runs.set(run.name, run);
    return { run, tree };
  }
}

/** Empty, inline or for a blob; random, or such as compresses. */
export function someBytes(random) {
  const size = random.pick([0, random.int(20, 3000), random.int(20, 70_000), random.int(70_000, 300_000)]);
  return random.chance(30) ? Buffer.alloc(size, random.bytes(20).toString('hex')) : random.bytes(size);
}
