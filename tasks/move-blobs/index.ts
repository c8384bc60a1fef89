import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { described, section } from '../../shared/base/values.ts';
import { BlobTarget } from '../../shared/blobs/target.ts';
import type { MendContext } from '../../shared/replication/mend.ts';
import { mendNow } from '../../shared/replication/mend.ts';
import { readFile } from '../../shared/store/files.ts';
import { moveStep } from '../../shared/store/move-bytes.ts';
import { giveUpPlace } from '../../shared/store/places.ts';
import { dropFromTrash } from '../../shared/store/trash.ts';
import type { TaskType } from '../../shared/tasks/task-type.ts';
import { defineTask } from '../../shared/tasks/task-type.ts';
import { walkFiles } from '../../shared/tasks/walk.ts';

const Params = section({
  lost: described(v.optional(BlobTarget), 'A folder or bucket that is gone for good. Leave it empty otherwise'),
});
type Params = v.InferOutput<typeof Params>;

/** What the earlier steps of one file have done. */
interface Progress {
  next: number;
  moved?: boolean;
  /** The fragment from which a repair was last tried. */
  mendedAt?: number;
}

export function moveBlobsTask(node: MendContext): TaskType {
  const walk = walkFiles<Params>(node, () => ({ withBlobs: true }));
  return defineTask({
    name: 'move-blobs',
    description: 'Moves the bytes to where --blobs, --cold-blobs and --blob-key want them.',
    params: Params,
    defaults: { concurrency: 2 },
    timeoutMs: limits.fileStepMs,
    ...walk,
    async split(run) {
      if (run.params.lost) await giveUpPlace(await node.database.open(), run.params.lost);
      return walk.split(run);
    },
    async handle({ id }, { resume, signal }) {
      const progress = (resume ?? { next: 1 }) as Progress;
      const store = await node.database.open();
      const file = await readFile(store, id);
      if (!file || (file.inMesh === 'deleted' && !file.inTrash)) return 'deleted';
      const { next, movedBytes, damaged } = await moveStep(node.database, store, file, progress.next);
      const moved = progress.moved || movedBytes > 0 || damaged;
      if (!next) return moved ? 'moved' : 'in place';
      if (!damaged) return { resume: { next, moved } satisfies Progress };
      // The trash is not repaired, and a copy that cannot be read would keep its old place in use.
      if (file.inTrash) return dropFromTrash(store, [id]).then(() => 'deleted');
      if (progress.mendedAt === next)
        throw new DropmeshError('incomplete', 'cannot be moved: it is damaged, and no node that answers has it intact');
      await mendNow(node, store, id, signal);
      return { resume: { next, moved, mendedAt: next } satisfies Progress };
    },
  }) as TaskType;
}
