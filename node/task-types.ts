import * as v from 'valibot';
import { section } from '../shared/base/values.ts';
import { ExportFolders, exportTask } from '../tasks/export/index.ts';
import { GridfsSources, importGridfsTask } from '../tasks/import-gridfs/index.ts';
import { moveBlobsTask } from '../tasks/move-blobs/index.ts';
import { ReconcilePairs, reconcileTask } from '../tasks/reconcile/index.ts';
import { reindexTask } from '../tasks/reindex/index.ts';
import { scrubTask } from '../tasks/scrub/index.ts';
import type { NodeContext } from './context.ts';

/** All that tasks may reach. A request only picks among these. */
export const TasksConfig = v.optional(
  section({ folders: ExportFolders, gridfs: GridfsSources, reconcile: ReconcilePairs }),
  {},
);

export function addOwnTaskTypes(node: NodeContext, config: v.InferOutput<typeof TasksConfig>): void {
  const types = [
    scrubTask(node),
    moveBlobsTask(node),
    exportTask(node, config.folders),
    importGridfsTask(node, config.gridfs),
    reconcileTask(config.reconcile),
    reindexTask(node),
  ];
  for (const type of types) node.taskTypes.set(type.name, type);
}
