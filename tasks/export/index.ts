import { isAbsolute } from 'node:path';
import PQueue from 'p-queue';
import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { GroupCommit } from '../../shared/base/group-commit.ts';
import { limits } from '../../shared/base/limits.ts';
import { counted } from '../../shared/base/text.ts';
import { described, queryDate, section } from '../../shared/base/values.ts';
import type { BucketAddress } from '../../shared/blobs/target.ts';
import { bucketAddressOf } from '../../shared/blobs/target.ts';
import { versionedName } from '../../shared/disk/portable-names.ts';
import { faultOf, partsOf } from '../../shared/disk/safe-paths.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import { Filename } from '../../shared/protocol/file.ts';
import type { MendContext } from '../../shared/replication/mend.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import type { JobContext } from '../../shared/store/jobs.ts';
import { lookUp } from '../../shared/store/lookup.ts';
import { haveNewerVersions } from '../../shared/store/select.ts';
import { catchUp } from '../../shared/tasks/catch-up.ts';
import { Chosen, choice, named } from '../../shared/tasks/choice.ts';
import { defineTask, type TaskOutcome, type TaskStep, type TaskType } from '../../shared/tasks/task-type.ts';
import { type FileRange, keyOfItem, selectionParams, walkFiles } from '../../shared/tasks/walk.ts';
import { makeWay } from './clashes.ts';
import { FolderTarget } from './folder.ts';
import { deliverRun } from './runs.ts';
import { type ExportItem, readLog, readRunLog, readRuns } from './sources.ts';
import type { Target } from './target.ts';
import { pathOf, writeFile } from './write.ts';

export const ExportFolders = named(
  v.pipe(
    v.string(),
    v.check(
      (place) => isAbsolute(place) || bucketAddressOf(place) !== undefined,
      'must be an absolute path, or s3://BUCKET/PREFIX',
    ),
  ),
);

const Flag = v.optional(
  v.pipe(
    v.union([v.boolean(), v.picklist(['true', 'false'])], 'must be true or false'),
    v.transform((value) => value === true || value === 'true'),
  ),
);

const Path = v.pipe(
  Filename,
  v.check((path) => !faultOf(`${path}/file`), 'must be a relative path that stays below the folder'),
  v.transform((path) => partsOf(path).join('/')),
);

const Selection = section({
  path: described(v.optional(Path), 'A subfolder to write into'),
  ...selectionParams,
  since: described(v.optional(queryDate), 'Only files stored from this day on, such as 2026-01-31'),
  until: described(v.optional(queryDate), 'Only files stored before this day'),
  versions: described(v.optional(v.picklist(['newest', 'all'], 'must be newest or all'), 'newest'), 'Of each name'),
  follow: described(Flag, 'Go on with each new file, until it is cancelled'),
  runs: described(Flag, 'Only whole runs, each with its marker last'),
});
type Params = v.InferOutput<typeof Selection> & { folder: Chosen<string> };

/** The AWS SDK is loaded only for a node that writes to a bucket. */
function opener(name: string, place: string): () => Promise<Target> {
  const [chosen, address] = [new Chosen(name, place), bucketAddressOf(place)];
  let target: Promise<Target> | undefined = address ? undefined : Promise.resolve(new FolderTarget(chosen));
  return () => {
    target ??= import('./bucket.ts').then(({ BucketTarget }) => BucketTarget.open(chosen, address as BucketAddress));
    return target;
  };
}

export function exportTask(
  node: MendContext & JobContext & ReadContext,
  folders: v.InferOutput<typeof ExportFolders>,
): TaskType {
  const Params = v.pipe(
    section({ folder: choice(folders, 'tasks.folders'), ...Selection.entries }),
    v.forward(
      v.check(({ follow, until }) => !follow || until === undefined, 'cannot be given with follow'),
      ['until'],
    ),
    v.forward(
      v.check(({ runs, versions }) => !runs || versions === 'newest', 'must be newest with runs'),
      ['versions'],
    ),
  );
  const targets = new Map([...folders].map(([name, place]) => [name, opener(name, place)]));
  const targetOf = ({ folder }: Params): Promise<Target> => (targets.get(folder.name) as () => Promise<Target>)();
  const walk = walkFiles<Params>(node, (params) => params);
  const searches = new GroupCommit<FileRecord, boolean[]>();
  /** Two versions of a name are never written at once, or the older could land last. */
  const turns = new GroupCommit<null, TaskOutcome>(1);

  async function exportFile(id: string, step: TaskStep<Params>): Promise<TaskOutcome> {
    const { id: task, params, resume } = step;
    const { store, file, only } = await lookUp(node.database, id);
    if (!file?.storedAt && file?.inMesh !== 'deleted')
      throw new DropmeshError('incomplete', 'no node that answers holds this file whole');
    const target = await targetOf(params);
    const name = params.versions === 'all' ? versionedName(file.filename, file.versionTime) : file.filename;
    const path = (): string => pathOf(params.path ?? '.', file.producer, name);
    // Unless the export follows, one that came after its start is not in this run, so it supersedes nothing yet.
    const startedAt = params.follow ? undefined : step.startedAt;
    const isSuperseded = async (): Promise<boolean> => {
      if (params.versions === 'all' || (resume && !params.follow)) return false;
      const search = (files: FileRecord[]): Promise<boolean[]> =>
        haveNewerVersions(store, files, { ...params, startedAt });
      const { result, position } = await searches.join(`${task} ${startedAt?.getTime()}`, file, search);
      const place = { ...step, store, target, below: params.path ?? '.' };
      return result[position] || !(await makeWay(place, file, { ...params, startedAt }));
    };
    const outcome = file.inMesh === 'deleted' ? 'deleted' : (await isSuperseded()) && 'superseded';
    if (!outcome) return writeFile({ ...step, node, target }, { store, file, only }, path(), resume);
    if (resume) await target.use(store, () => target.abandon(path(), file, resume));
    return outcome;
  }

  return defineTask<Params, FileRange, ExportItem, string>({
    name: 'export',
    description: 'Writes files, or whole runs, into a folder or a bucket. A second run writes only what is new.',
    params: Params,
    rights: ['read'],
    scoped: true,
    defaults: { concurrency: limits.exportedAtOnce },
    timeoutMs: limits.fileStepMs,
    key: (item) => keyOfItem(item) + (item.restores ? ` (${counted(item.restores, 'file')} restored)` : ''),
    async split(run) {
      const { path, producer, prefix, since, until, follow, runs } = run.params;
      const target = await targetOf(run.params);
      await target.check(await node.database.open());
      // A folder that cannot be made is one error, and not one for each file.
      if (path) await target.makeFolder(path);
      if (follow || runs) return [{ bounds: '', endless: follow }];
      const { startedAt, damaged } = await catchUp(node, run, { producer, prefix, since, until });
      const ranges = await walk.split({ ...run, startedAt });
      return damaged.length > 0 ? [...ranges, { bounds: damaged, total: damaged.length }] : ranges;
    },
    async read(range, cursor, run) {
      const { params } = run;
      if (params.follow && params.runs) return readRunLog(node, await node.database.open(), params, cursor);
      if (params.follow) return readLog(await node.database.open(), params, cursor);
      return params.runs ? readRuns(node, await node.database.open(), params, cursor) : walk.read(range, cursor, run);
    },
    async handle({ id, name }, step) {
      const { folder, path: below = '.', follow = false, runs } = step.params;
      const work = async (): Promise<TaskOutcome> => {
        if (!runs) return exportFile(id, step);
        const context = { ...step, node, database: node.database, target: await targetOf(step.params) };
        const deliver = (): Promise<TaskOutcome> =>
          deliverRun({ ...context, name: folder.name, below, waits: follow }, id, step.resume);
        return (await step.use(runsAtOnce)).add(deliver, { signal: step.signal });
      };
      return follow || runs ? (await turns.join(JSON.stringify([folder, below, name]), null, work)).result : work();
    },
  }) as TaskType;
}

/** Each writes many files at once. */
function runsAtOnce(): PQueue {
  return new PQueue({ concurrency: limits.largeFilesAtOnce });
}
