import { randomUUID } from 'node:crypto';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { tempFolder } from '../../support/files.ts';
import { installWindowsNode } from '../../support/install.ts';
import { Process, program } from '../../support/process.ts';
import { until } from '../../support/wait.ts';

/** A Windows of the test file's own. `root` is both its drive D: and its share \\server\share. */
export function useWine() {
  const home = tempFolder();
  const [prefix, root] = [join(home, 'wine'), join(home, 'drive')];
  const env = {
    WINEPREFIX: prefix,
    WINEDEBUG: '-all',
    WINEDLLOVERRIDES: 'mscoree,mshtml,winemenubuilder.exe=',
    LC_ALL: 'C.UTF-8',
  };
  // No pipes, since Wine's own processes would keep them open.
  const tool = (name, ...args) => new Process(name, args, { env, stdio: 'ignore' }).start().exited;
  let node: string;
  beforeAll(async () => {
    for (const folder of [prefix, root]) mkdirSync(folder);
    // It stays, or each program would start all of Windows anew.
    await tool('wineserver', '-p');
    [node] = await Promise.all([installWindowsNode(), tool('wine', 'winecfg', '-v', 'win10')]);
    mkdirSync(join(prefix, 'dosdevices/unc/server'), { recursive: true });
    for (const link of ['d:', 'unc/server/share']) {
      rmSync(join(prefix, 'dosdevices', link), { force: true });
      symlinkSync(root, join(prefix, 'dosdevices', link));
    }
  });
  afterAll(async () => {
    await tool('wineserver', '-k');
    await tool('wineserver', '-w');
    rmSync(home, { recursive: true, force: true });
  });

  /** Node takes no pipe from Wine, so its output goes through a file. */
  function start(args, own = {}) {
    const log = join(home, `${randomUUID()}.log`);
    const [input, output] = [openSync('/dev/null', 'r'), openSync(log, 'a')];
    const running = new Process('wine', [node, ...args.map(String)], {
      env: { ...env, ...own },
      stdio: [input, output, output],
    }).start();
    for (const fd of [input, output]) closeSync(fd);
    return Object.defineProperty(running, 'output', { get: () => readFileSync(log, 'utf8') });
  }

  const dropmesh = (args, own?) => start([`Z:${program}`, ...args], own);
  return {
    root,
    dropmesh,
    async run(...args) {
      const running = dropmesh(args);
      return { code: await running.exited, output: running.output };
    },
    /** Has another Windows program keep a file open, with Node's `flags`. Resolves with a function that ends it. */
    async keepOpen(path, flags) {
      const [ready, done] = [1, 2].map(() => join(home, randomUUID()));
      const script = `const fs = require('fs'), [path, flags, ready, done] = process.argv.slice(1);
        fs.openSync(path, Number(flags) || flags); fs.writeFileSync(ready, '');
        setInterval(() => fs.existsSync(done) && process.exit(), 20);`;
      const other = start(['-e', script, path, flags, `Z:${ready}`, `Z:${done}`]);
      await until('the other program has the file', () => existsSync(ready));
      return () => {
        writeFileSync(done, '');
        return other.exited;
      };
    },
  };
}
