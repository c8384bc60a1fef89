import { execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Process } from './process.ts';
import { until } from './wait.ts';

/** For a quick start on few cores. */
export const frugalJava = ['-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1'];

/** A self-signed certificate, and a keystore for Java with the password `secret`. */
export async function makeKeystore(folder, altName) {
  const [ca, key, keystore] = ['cert.pem', 'key.pem', 'keys.p12'].map((name) => join(folder, name));
  const openssl = (...args) => promisify(execFile)('openssl', args);
  const subject = ['-subj', '/CN=server', '-addext', `subjectAltName=${altName}`];
  await openssl('req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', ca, ...subject);
  await openssl('pkcs12', '-export', '-in', ca, '-inkey', key, '-out', keystore, '-passout', 'pass:secret');
  return { ca, keystore };
}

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
