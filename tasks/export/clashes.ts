import { GroupCommit } from '../../shared/base/group-commit.ts';
import { type Clash, findClashes } from '../../shared/store/clashes.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import type { FileSelection } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskRun } from '../../shared/tasks/task-type.ts';
import type { Target } from './target.ts';
import { pathOf } from './write.ts';

const searches = new GroupCommit<FileRecord, Clash[][]>();

interface Place extends Pick<TaskRun<unknown>, 'id' | 'note' | 'use'> {
  store: Store;
  target: Target;
  /** The subfolder of the target. */
  below: string;
  beforeChange?(path: string): Promise<void>;
}

const noted = (): Set<string> => new Set();

/**
 * A name may have been a file and then a folder, or the other way round. The newer one gets it, and a note names the
 * other. Resolves with false if this file belongs to the older one. Without a selection, it is taken to be the newer.
 */
export async function makeWay(place: Place, file: FileRecord, selection?: FileSelection): Promise<boolean> {
  const { id, store, target, below } = place;
  if (!target.setAside) return true;
  const search = (files: FileRecord[]): Promise<Clash[][]> =>
    findClashes(store, files, selection ?? { startedAt: undefined });
  const { result, position } = await searches.join(
    `${store.storeId} ${id} ${selection?.startedAt?.getTime()}`,
    file,
    search,
  );
  const note = async (text: string): Promise<void> => {
    const texts = await place.use(noted);
    if (texts.size < texts.add(text).size) await place.note(text);
  };
  for (const { name, older } of result[position] ?? []) {
    const [own, other] = name === file.filename ? (['file', 'folder'] as const) : (['folder', 'file'] as const);
    const shown = `${file.producer}/${name}`;
    if (selection && older === own) {
      await note(`Left out: the ${own} ${shown}, since a newer ${other} has its name.`);
      return false;
    }
    const path = pathOf(below, file.producer, name);
    const aside = await target.use(store, async () =>
      target.setAside?.(path, other, async () => place.beforeChange?.(path)),
    );
    if (aside) await note(`The older ${other} ${shown} is now ${aside}.`);
  }
  return true;
}
