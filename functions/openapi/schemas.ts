import { type ConversionConfig, type JsonSchema, toJsonSchema, toJsonSchemaDefs } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { Channel, EventsStatus, FileEvent } from '../../shared/protocol/events.ts';
import { FileInfo } from '../../shared/protocol/file-info.ts';
import { JsonFragment } from '../../shared/protocol/json-fragment.ts';
import {
  Change,
  ChangesPage,
  FilesPage,
  FragmentInfo,
  FragmentsPage,
  SearchPage,
  Snippet,
} from '../../shared/protocol/listings.ts';
import { Lock, LockState } from '../../shared/protocol/locks-service.ts';
import { ErrorBody, Outcome, Reply } from '../../shared/protocol/reply.ts';
import {
  Finding,
  FolderStatus,
  PeerStatus,
  ProducerStatus,
  Progress,
  Stats,
  Status,
} from '../../shared/protocol/status.ts';
import { TaskFailuresPage, TaskInfo, TasksPage } from '../../shared/protocol/tasks.ts';
import { TaskTickResult, TickResult } from '../../shared/protocol/tick.ts';

export const ErrorReply = v.object({ error: ErrorBody });

/** These become components, and so named types in a generated client. */
const definitions = {
  ...{ FileInfo, FilesPage, FragmentInfo, FragmentsPage, Change, ChangesPage },
  ...{ Status, Finding, FolderStatus, PeerStatus, ProducerStatus, Progress, Stats, TickResult, TaskTickResult },
  ...{ Lock, LockState, TaskInfo, TasksPage, TaskFailuresPage },
  ...{ SearchPage, Snippet, Channel, EventsStatus, FileEvent },
  ...{ JsonFragment, Reply, Outcome, ErrorBody, ErrorReply },
};

const config = {
  target: 'draft-2020-12',
  // What travels, and not what a route makes of it.
  typeMode: 'input',
  // JSON Schema cannot hold a rule that is code. Anything else that does not convert is an error.
  ignoreActions: ['check', 'not_values'],
  overrideRef: ({ referenceId }) => `#/components/schemas/${referenceId}`,
} satisfies ConversionConfig;

export function componentSchemas(): Record<string, JsonSchema> {
  return toJsonSchemaDefs(definitions, config);
}

export function describeSchema(schema: v.GenericSchema): JsonSchema {
  const { $schema: _, $defs: __, ...described } = toJsonSchema(schema, { ...config, definitions });
  return described;
}
