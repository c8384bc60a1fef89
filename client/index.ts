// All that the package promises of its client. A name that is exported here can never be taken back.
export { DropmeshError, type ErrorCode } from '../shared/base/errors.ts';
export type { CallOptions, ServiceClient } from '../shared/http/client/rpc.ts';
export type { KeyInfo, KeyList, NewKey, RevokedKey, Session } from '../shared/protocol/access-keys.ts';
export type { AuditPage, AuditRow } from '../shared/protocol/audit.ts';
export type { EventsStatus, FileEvent, RunEvent } from '../shared/protocol/events.ts';
export type { ChangesPage, FileInfo, FilesPage, SearchPage } from '../shared/protocol/listings.ts';
export type { Lock } from '../shared/protocol/locks-service.ts';
export type { TreePage, VersionsPage } from '../shared/protocol/names.ts';
export type { Proof } from '../shared/protocol/proof.ts';
export type { RunChangesPage, RunFilesPage, RunInfo, RunsPage } from '../shared/protocol/runs.ts';
export { defineService, type Handlers, type Service, type ServiceCall } from '../shared/protocol/service.ts';
export type { Stats, Status } from '../shared/protocol/status.ts';
export type { TaskChange, TaskFailuresPage, TaskInfo, TaskRequest, TasksPage } from '../shared/protocol/tasks.ts';
export type { Usage } from '../shared/protocol/usage.ts';
export { defineTask, type TaskRun, type TaskType } from '../shared/tasks/task-type.ts';
export { DropmeshClient } from './client.ts';
export type {
  ArchiveQuery,
  AuditQuery,
  ChangesQuery,
  ClientOptions,
  ContentOptions,
  DeleteOptions,
  Deletion,
  FilesQuery,
  KeyOptions,
  LinkOptions,
  LockOptions,
  NewRun,
  PageQuery,
  PutOptions,
  RunsQuery,
  SearchQuery,
  StatsQuery,
  TreeQuery,
  UsageQuery,
  VersionsQuery,
} from './options.ts';
export type { Plugin, PluginHost } from './plugin.ts';
