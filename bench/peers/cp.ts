import { verifyFolders } from '../corpus.ts';
import { type Lab, run } from '../lab.ts';
import { type Rig, three } from './rig.ts';

export async function startCp(lab: Lab): Promise<Rig> {
  const targets = three.map((name) => lab.folder(name));
  return {
    async copy({ folder }) {
      await Promise.all(targets.map((target) => run('cp', ['-r', '--reflink=never', `${folder}/.`, target])));
      await run('sync');
    },
    verify: (corpus) => verifyFolders(corpus, targets),
  };
}
