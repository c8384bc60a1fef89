import { closeSync, fstatSync, futimesSync, openSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { dropFile, heldIn, sha256, sourcesIn } from '../../support/files.ts';

/** What users do to the folders and the mesh, and what they may expect for it. */
export class Workload {
  /** Every content that a name has had: { producer, filename, sha256, overwritten }. */
  versions = [];
  /** By id: the files that a DELETE was sent for. `certain` means that it answered 204. */
  deletions = new Map();
  /** The ids that a restore has answered with. */
  restored = [];
  counts = { drops: 0, rewrites: 0, deletes: 0, restores: 0 };

  constructor(world) {
    this.world = world;
  }

  expect(producer, filename, bytes) {
    const version = { producer, filename, sha256: sha256(bytes), overwritten: false };
    this.versions.push(version);
    return version;
  }

  drop(random) {
    const { name, folder } = random.pick(this.world.watchers);
    const size = random.pick([0, random.int(20, 3000), random.int(20, 70_000), random.int(70_000, 500_000)]);
    const bytes = random.chance(30) ? Buffer.alloc(size, random.bytes(20).toString('hex')) : random.bytes(size);
    // Now and then a name that has left the folder comes again. Empty files all have the same bytes, so never those.
    const earlier = random.pick(this.versions.filter((version) => version.producer === name));
    const reuse = random.chance(15) && size > 0 && earlier && !sourcesIn(folder).includes(earlier.filename);
    const filename = reuse ? earlier.filename : `${random.pick(['', 'run/', 'run/deep/'])}file-${this.counts.drops}`;
    dropFile(folder, filename, bytes);
    this.expect(name, filename, bytes);
    this.counts.drops++;
  }

  /** Changes a source in place: one in the folder, or a held one, as a writer with an old handle would. */
  rewrite(random) {
    const { name, folder } = random.pick(this.world.watchers);
    const held = random.chance(50);
    let fd: number;
    try {
      fd = openSync(random.pick(held ? heldIn(folder) : sourcesIn(folder).map((path) => join(folder, path))), 'r+');
    } catch {
      return; // None is there, or it has just left.
    }
    try {
      const [bytes, { atimeMs, mtimeMs }] = [readFileSync(fd), fstatSync(fd)];
      const old = this.versions.find((version) => version.sha256 === sha256(bytes));
      if (bytes.length === 0) return;
      const append = random.chance(40);
      const [patch, at] = [random.bytes(16), append ? bytes.length : random.int(0, bytes.length - 16)];
      writeSync(fd, patch, 0, patch.length, at);
      if (!append) futimesSync(fd, atimeMs / 1000, mtimeMs / 1000);
      const now = Buffer.concat([bytes.subarray(0, at), patch, bytes.subarray(at + patch.length)]);
      old.overwritten = true;
      // What is written to a file that was unlinked already has never been in the folder.
      this.expect(name, old.filename, now).overwritten = fstatSync(fd).nlink === 0;
      this.counts.rewrites++;
    } finally {
      closeSync(fd);
    }
  }

  /** Any failure leaves it open whether the file is deleted, as it would for a user. */
  async delete(random) {
    const node = random.pick(this.world.nodes);
    const signal = AbortSignal.timeout(15_000);
    const page = await node.json('/files?limit=20', { signal }).catch(() => undefined);
    const file = random.pick(page?.files.filter(({ id, sha256 }) => sha256 && !this.deletions.has(id)) ?? []);
    if (!file) return;
    const deletion = { file, certain: false };
    this.deletions.set(file.id, deletion);
    const response = await node.request(`/files/${file.id}`, { method: 'DELETE', signal }).catch(() => undefined);
    deletion.certain = response?.status === 204;
    if (response?.ok) this.counts.deletes++;
    if (response?.ok && random.chance(50))
      await Promise.all([1, 2].map(() => this.#restore(random.pick(this.world.nodes), file)));
  }

  async #restore(node, { id }) {
    const init = { method: 'POST', signal: AbortSignal.timeout(15_000) };
    const reply = await node
      .request(`/files/${id}/restore`, init)
      .then((response) => response.status === 200 && response.json())
      .catch(() => undefined);
    if (!reply) return;
    this.restored.push(reply.id);
    this.counts.restores++;
  }
}
