import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import { verifyFolders } from '../corpus.ts';
import { type Lab, run } from '../lab.ts';
import { type Rig, three } from './rig.ts';

async function startDaemon(lab: Lab, target: string): Promise<string> {
  const [config, port] = [`${target}.conf`, await reservePort()];
  // Started by root, a daemon would write as nobody.
  const owner = userInfo().uid === 0 ? ['uid = 0', 'gid = 0'] : [];
  const settings = ['use chroot = no', 'reverse lookup = no', `log file = ${target}.log`, ...owner];
  writeFileSync(config, [...settings, '[copy]', `path = ${target}`, 'read only = no', ''].join('\n'));
  lab.start('rsync', ['--daemon', '--no-detach', `--config=${config}`, '--address=127.0.0.1', `--port=${port}`]);
  const url = `rsync://127.0.0.1:${port}/copy/`;
  await until('rsync answers', () => run('rsync', [url]));
  return url;
}

export async function startRsync(lab: Lab): Promise<Rig> {
  const targets = three.map((name) => lab.folder(name));
  const urls = await Promise.all(targets.map((target) => startDaemon(lab, target)));
  return {
    async copy({ folder }) {
      await Promise.all(urls.map((url) => run('rsync', ['-a', '--fsync', `${folder}/`, url])));
    },
    verify: (corpus) => verifyFolders(corpus, targets),
  };
}
