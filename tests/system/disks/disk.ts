import { execFile, execFileSync } from 'node:child_process';
import { mkdirSync, rmdirSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import { tempFolder } from '../../support/files.ts';

// EXT4_IOC_SHUTDOWN with the flag NOLOGFLUSH: the file system stops at once, and writes nothing more.
const shutdown =
  'import fcntl, os, struct, sys; fcntl.ioctl(os.open(sys.argv[1], os.O_RDONLY), 0x8004587d, struct.pack("I", 2))';

/** A small ext4 disk of this test's own, in a file. It needs root. */
export class Disk {
  constructor(bytes = 64 * 2 ** 20) {
    const root = tempFolder();
    Object.assign(this, { root, image: join(root, 'image'), path: join(root, 'mount') });
    mkdirSync(this.path);
    writeFileSync(this.image, '');
    truncateSync(this.image, bytes);
    execFileSync('mkfs.ext4', ['-q', '-m', '0', '-b', '4096', this.image]);
    this.mount();
    onTestFinished(() => this.remove());
  }

  remove() {
    if (this.#isMounted) execFileSync('umount', ['--lazy', this.path]);
    rmSync(this.root, { recursive: true, force: true });
  }

  get #isMounted() {
    return statSync(this.path).dev !== statSync(this.root).dev;
  }

  sync() {
    return promisify(execFile)('sync', ['--file-system', this.path]);
  }

  /** Takes all the room that is left. */
  async fill() {
    if (!this.#isMounted) throw new Error(`${this.path} is not mounted`);
    const args = ['--length', String(statSync(this.image).size), join(this.path, 'filler')];
    await promisify(execFile)('fallocate', args).catch(
      (error) => /No space left/.test(error.stderr) || Promise.reject(error),
    );
  }

  free() {
    rmSync(join(this.path, 'filler'));
    return this.sync();
  }

  /** The journal is not committed by the clock, so what a test finds on the disk is what was synced. */
  mount() {
    execFileSync('mount', ['-o', 'loop,commit=600', this.image, this.path]);
  }

  unmount() {
    execFileSync('umount', [this.path]);
    // A mount namespace that was made meanwhile, as for containers, keeps the file system alive until its mount point goes.
    rmdirSync(this.path);
    mkdirSync(this.path);
  }

  /** Loses all that was not synced. `kill` ends the processes that use the disk. */
  async cutPower(kill) {
    // The call stops whatever file system it is given.
    const device = execFileSync('findmnt', ['-n', '-o', 'SOURCE', '--mountpoint', this.path], {
      encoding: 'utf8',
    }).trim();
    const backing = execFileSync('losetup', ['-n', '-O', 'BACK-FILE', device], { encoding: 'utf8' }).trim();
    if (backing !== this.image) throw new Error(`${this.path} is not this test's own disk`);
    execFileSync('python3', ['-c', shutdown, this.path]);
    await kill?.();
    this.unmount();
    this.mount();
  }
}
