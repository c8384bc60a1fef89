import { execFile } from 'node:child_process';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, onTestFinished } from 'vitest';
import { tempFolder } from '../support/files.ts';
import { Process } from '../support/process.ts';

// What `npm run` tells its children about this project is nothing that a user's shell has.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_(?!config)|DROPMESH_)/.test(name)),
);

async function run(cwd, command, args, extra = {}) {
  const options = { cwd, env: { ...env, ...extra } };
  const { stdout } = await promisify(execFile)(command, args, options).catch((error) => {
    throw new Error(error.message + error.stdout);
  });
  return stdout;
}

/** An empty folder in which a user installs the package. */
export class Consumer {
  folder = tempFolder();

  constructor() {
    writeFileSync(join(this.folder, 'package.json'), '{}');
    afterAll(() => rmSync(this.folder, { recursive: true, force: true }));
  }

  run(command, args, extra) {
    return run(this.folder, command, args, extra);
  }

  install(...specs) {
    return this.run('npm', ['install', '--prefer-offline', '--no-audit', ...specs]);
  }

  /** Runs until the test ends. */
  start(command, args, extra) {
    const started = new Process(command, args, { cwd: this.folder, env: extra }).start();
    onTestFinished(() => started.stop());
    return started;
  }

  get program() {
    return join(this.folder, 'node_modules/.bin/dropmesh');
  }

  async packed() {
    await run('.', 'npm', ['pack', '--pack-destination', this.folder]);
    const { name, version } = JSON.parse(readFileSync('package.json', 'utf8'));
    return `./${name}-${version}.tgz`;
  }

  /** A repository of the working tree, so that what is not yet committed is tested too. */
  async cloned() {
    const repository = join(this.folder, 'repository');
    const paths = await run('.', 'git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
    for (const path of paths.split('\0').filter(existsSync)) cpSync(path, join(repository, path));
    const settings = ['-c', 'user.name=test', '-c', 'user.email=test@localhost', '-c', 'commit.gpgsign=false'];
    for (const args of [['init'], ['add', '.'], ['commit', '-m', 'test']])
      await run(repository, 'git', [...settings, ...args]);
    return `git+file://${repository}`;
  }

  /** Saves the manual's code block whose first line is a comment with this name. */
  copyExample(page, name) {
    const blocks = readFileSync(`docs/${page}`, 'utf8').split(/^```(?:js)?\n/m);
    const code = blocks.find((block) => block.startsWith(`// ${name}\n`));
    expect(code, `${name} in ${page}`).toBeDefined();
    writeFileSync(join(this.folder, name), code);
  }
}
