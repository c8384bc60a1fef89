import { rmSync } from 'node:fs';
import { Process } from './process.ts';
import { until } from './wait.ts';

/** For a quick start on few cores. */
export const frugalJava = ['-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1'];

/** A real server on loopback, with a folder of its own. A subclass has `answers`. */
export class Server extends Process {
  async ready() {
    const answered = until('it answers', () => !this.alive || this.answers(), 240_000);
    await answered.catch(() => this.kill());
    if (!this.alive) throw new Error(`${this.constructor.name} did not start:\n${this.output.slice(-5000)}`);
    return this;
  }

  async remove() {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
