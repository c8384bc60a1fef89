import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chownSync, cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv, promisify } from 'node:util';
import { MiB } from '../../../shared/base/limits.ts';
import { Api } from '../../support/api.ts';
import { dropFile, sha256, sourcesIn, tempFolder } from '../../support/files.ts';
import { installGarage } from '../../support/install.ts';
import { reservePort } from '../../support/ports.ts';
import { until } from '../../support/wait.ts';

const exampleText = readFileSync('infra/.env.example', 'utf8');
const example = parseEnv(exampleText);

// The shell's variables would win over the settings file.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !(name in example)));

export async function docker(...args) {
  const { stdout } = await promisify(execFile)('docker', args, { env, maxBuffer: 2 ** 28 });
  return stdout.trim();
}

/** The stack of infra/ under a name, a port, folders and tokens of its own. */
export class Stack {
  project = `dropmesh-test-${randomBytes(4).toString('hex')}`;
  root = tempFolder();
  files = ['infra/docker-compose.yml'];
  folders = { p1: join(this.root, 'p1'), p2: join(this.root, 'p2') };
  tokens = Object.fromEntries(['full', 'p1', 'p2', 'read'].map((name) => [name, randomBytes(24).toString('hex')]));
  // Root's files go to an ordinary user, since no watcher is to run as root.
  owner = process.getuid() === 0 ? [1234, 1234] : [process.getuid(), process.getgid()];

  static async prepare() {
    const stack = new Stack();
    const { folders, tokens, owner } = stack;
    stack.port = await reservePort();
    for (const folder of Object.values(folders)) {
      mkdirSync(folder);
      chownSync(folder, ...owner);
    }
    stack.settings = {
      ...example,
      ...{ DROPMESH_TOKEN: tokens.full, P1_TOKEN: tokens.p1, P2_TOKEN: tokens.p2, DROPMESH_READ_TOKENS: tokens.read },
      ...{ P1_FOLDER: folders.p1, P2_FOLDER: folders.p2, DROP_UID: owner[0], DROP_GID: owner[1] },
      ...{ GATEWAY_PORT: stack.port, DROPMESH_SETTLE: '200ms', DROPMESH_HOLD: '0s', DROPMESH_LOG_LEVEL: 'debug' },
    };
    return stack;
  }

  /** Takes the # off the example's lines for a profile. */
  askFor(profile) {
    const lines = exampleText.split('\n\n').find((part) => part.includes(`#COMPOSE_PROFILES=${profile}`));
    Object.assign(this.settings, parseEnv(lines.replace(/^#(?=\w)/gm, '')));
  }

  /** Garage is conda-forge's, so that no registry is needed. */
  async askForS3() {
    const [folder, GARAGE_IMAGE] = [join(this.root, 'garage'), `${this.project}-garage:local`];
    cpSync(join(await installGarage(), 'bin/garage'), join(folder, 'garage'));
    writeFileSync(join(folder, 'Dockerfile'), 'FROM scratch\nCOPY garage /garage\n');
    await docker('build', '--tag', GARAGE_IMAGE, folder);
    this.askFor('s3');
    Object.assign(this.settings, { S3_SECRET: randomBytes(32).toString('hex'), GARAGE_IMAGE });
  }

  composeWith(changes, ...args) {
    const file = join(this.root, 'settings.env');
    const lines = Object.entries({ ...this.settings, ...changes }).map(([name, value]) => `${name}=${value}\n`);
    writeFileSync(file, lines.join(''));
    const files = this.files.flatMap((name) => ['-f', name]);
    return docker('compose', '-p', this.project, ...files, '--env-file', file, ...args);
  }

  compose(...args) {
    return this.composeWith({}, ...args);
  }

  async up(...flags) {
    await this.compose('up', ...flags, '--wait', '--wait-timeout', '180').catch(async (error) => {
      const logs = await this.compose('logs', '--tail', '15');
      const states = await this.compose('ps', '--all', '--format', '{{.Service}}: {{.Status}}');
      throw new Error([error.message, error.stdout, logs, states].join('\n'));
    });
  }

  /** What `docker inspect` says of each service. */
  async containers() {
    const ids = (await this.compose('ps', '--all', '--quiet')).split('\n');
    const all = JSON.parse(await docker('inspect', ...ids));
    return Object.fromEntries(all.map((found) => [found.Config.Labels['com.docker.compose.service'], found]));
  }

  api(path = '', token = this.tokens.full) {
    return new Api(`http://127.0.0.1:${this.port}${path}`, { token });
  }

  /** Drops a file of several blobs, and waits until the mesh has it. */
  async drop(producer, filename) {
    const bytes = randomBytes(9 * MiB + 1);
    // dropFile fills this draft and renames it, so the file arrives with the folder's owner whatever the umask.
    const draft = `${this.folders[producer]}.draft`;
    writeFileSync(draft, '');
    chownSync(draft, ...this.owner);
    dropFile(this.folders[producer], filename, bytes);
    await until(`${filename} has left its folder`, () => sourcesIn(this.folders[producer]).length === 0, 90_000);
    const [{ id }] = await until(`the gateway lists ${filename}`, async () => {
      const files = await this.api().files({ producer, filename });
      return files.length === 1 && files;
    });
    return { id, hash: sha256(bytes) };
  }

  async remove() {
    try {
      await this.compose('down', '--volumes', '--remove-orphans', '--timeout', '1');
      for (const image of ['', '-s3', '-garage'].map((part) => `${this.project}${part}:local`))
        if (await docker('images', '--quiet', image)) await docker('rmi', '--no-prune', image);
    } finally {
      rmSync(this.root, { recursive: true, force: true });
    }
  }
}
