import { access } from 'node:fs/promises';
import { isAbsolute, join } from 'node:path';
import PQueue from 'p-queue';
import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { GroupCommit } from '../../shared/base/group-commit.ts';
import { limits } from '../../shared/base/limits.ts';
import { queryDate, section } from '../../shared/base/values.ts';
import { syncExisting } from '../../shared/disk/durable.ts';
import { faultOf, makeFolders, partsOf } from '../../shared/disk/safe-paths.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import { Filename, Producer } from '../../shared/protocol/file.ts';
import type { MendContext } from '../../shared/replication/mend.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import type { JobContext } from '../../shared/store/jobs.ts';
import { lookUp } from '../../shared/store/lookup.ts';
import { haveNewerVersions } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';
import { catchUp } from '../../shared/tasks/catch-up.ts';
import { type Chosen, choice, named } from '../../shared/tasks/choice.ts';
import { defineTask, type TaskOutcome, type TaskType } from '../../shared/tasks/task-type.ts';
import { walkFiles } from '../../shared/tasks/walk.ts';
import { checkFolder } from './folder.ts';
import { isThere, type Progress, writeStep } from './write.ts';

export const ExportFolders = named(v.pipe(v.string(), v.check(isAbsolute, 'must be an absolute path')));

const Selection = section({
  path: v.optional(
    v.pipe(
      Filename,
      v.check((path) => !faultOf(`${path}/file`), 'must be a relative path that stays below the folder'),
      v.transform((path) => partsOf(path).join('/')),
    ),
  ),
  producer: v.optional(Producer),
  prefix: v.optional(Filename),
  since: v.optional(queryDate),
  until: v.optional(queryDate),
  versions: v.optional(v.picklist(['newest', 'all'], 'must be newest or all'), 'newest'),
});
type Selection = v.InferOutput<typeof Selection>;

/** Below the folder, with `/`. */
function pathOf({ producer, filename, versionTime }: FileRecord, { path = '.', versions }: Selection): string {
  const name = `${path}/${producer}/${filename}${versions === 'all' ? `-${versionTime}` : ''}`;
  const fault = faultOf(name);
  if (fault) throw new DropmeshError('bad_request', `not saved, as ${fault}`);
  return partsOf(name).join('/');
}

/** Each holds some MiB. */
function largeWrites(): PQueue {
  return new PQueue({ concurrency: limits.taskFilesAtOnce });
}

export function exportTask(
  node: MendContext & JobContext & ReadContext,
  folders: v.InferOutput<typeof ExportFolders>,
): TaskType {
  const Params = section({ folder: choice(folders, 'tasks.folders'), ...Selection.entries });
  const walk = walkFiles<v.InferOutput<typeof Params>>(node, (params) => params);
  // Not awaited: a share that hangs must not keep the node from starting.
  const atStart = new Map(
    [...folders].map(([name, path]) => [
      name,
      access(path).then(
        () => true,
        () => false,
      ),
    ]),
  );
  const checks = new GroupCommit<null, void>();
  const check = (store: Store, folder: Chosen<string>): Promise<unknown> =>
    checks.join(folder.name, null, async () => checkFolder(store, folder, (await atStart.get(folder.name)) ?? false));
  const searches = new GroupCommit<FileRecord, boolean[]>();
  return defineTask({
    name: 'export',
    description: 'Writes files into a folder tree. A second run writes only what is new.',
    params: Params,
    rights: ['read'],
    scoped: true,
    defaults: { concurrency: limits.exportedAtOnce },
    timeoutMs: limits.fileStepMs,
    ...walk,
    async split(run) {
      const { folder, producer, prefix, since, until } = run.params;
      await check(await node.database.open(), folder);
      // A folder that cannot be made is one error, and not one for each file.
      await makeFolders(folder.entry, `${run.params.path ?? '.'}/file`);
      const { startedAt, damaged } = await catchUp(node, run, { producer, prefix, since, until });
      const ranges = await walk.split({ ...run, startedAt });
      return damaged.length > 0 ? [...ranges, { bounds: damaged, total: damaged.length }] : ranges;
    },
    async handle({ id }, { id: task, params, resume, signal, startedAt, use }) {
      const { store, file, only } = await lookUp(node.database, id);
      if (file?.inMesh === 'deleted') return 'deleted';
      if (!file?.storedAt) throw new DropmeshError('incomplete', 'no node that answers holds this file whole');
      if (!resume && params.versions === 'newest') {
        // One that came after the start is not in this run, so it supersedes nothing yet.
        const search = (files: FileRecord[]): Promise<boolean[]> =>
          haveNewerVersions(store, files, { ...params, startedAt });
        const { result, position } = await searches.join(`${task} ${+startedAt}`, file, search);
        if (result[position]) return 'superseded';
      }
      const below = pathOf(file, params);
      const root = params.folder.entry;
      const path = join(root, below);
      await check(store, params.folder);
      try {
        await makeFolders(root, below);
        if (!resume && (await isThere(store, file, path)))
          return await syncExisting(path, root).then(() => 'unchanged');
        const write = (): Promise<TaskOutcome> =>
          writeStep(node, store, file, { root, path, only }, resume as Progress | undefined, signal);
        const isSmall = (file.layout?.size ?? 0) <= limits.readPieceBytes;
        return await (isSmall ? write() : (await use(largeWrites)).add(write, { signal }));
      } catch (error) {
        // If the folder has gone meanwhile, that is the cause, and no fault of this file.
        await check(store, params.folder);
        throw error;
      }
    },
  }) as TaskType;
}
