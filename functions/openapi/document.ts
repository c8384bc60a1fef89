import { type ConversionConfig, type JsonSchema, toJsonSchema, toJsonSchemaDefs } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { version } from '../../shared/base/version.ts';
import { KeyInfo, KeyList, NewKey, RevokedKey } from '../../shared/protocol/access-keys.ts';
import { AuditPage, AuditRow } from '../../shared/protocol/audit.ts';
import { Channel, EventsStatus, FileEvent, RunEvent } from '../../shared/protocol/events.ts';
import { JsonFragment } from '../../shared/protocol/json-fragment.ts';
import {
  Change,
  ChangesPage,
  FileInfo,
  FilesPage,
  FragmentInfo,
  FragmentsPage,
  SearchPage,
  Snippet,
} from '../../shared/protocol/listings.ts';
import { Lock, LockState } from '../../shared/protocol/locks-service.ts';
import { NewLink, TreePage, VersionsPage } from '../../shared/protocol/names.ts';
import { Proof } from '../../shared/protocol/proof.ts';
import { ErrorBody, Outcome, Reply } from '../../shared/protocol/reply.ts';
import { routeGroups } from '../../shared/protocol/routes/index.ts';
import { type Content, json, type Parameter, type Route } from '../../shared/protocol/routes/route.ts';
import { RunChangesPage, RunFile, RunFilesPage, RunInfo, RunsPage } from '../../shared/protocol/runs.ts';
import type { Right } from '../../shared/protocol/service.ts';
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
  ...{ RunInfo, RunsPage, RunFile, RunFilesPage, RunChangesPage, RunEvent },
  ...{ FileInfo, FilesPage, FragmentInfo, FragmentsPage, Change, ChangesPage },
  ...{ Status, Finding, FolderStatus, PeerStatus, ProducerStatus, Progress, Stats, TickResult, TaskTickResult },
  ...{ Lock, LockState, TaskInfo, TasksPage, TaskFailuresPage },
  ...{ SearchPage, Snippet, Channel, EventsStatus, FileEvent },
  ...{ KeyInfo, NewKey, RevokedKey, KeyList, AuditRow, AuditPage, Proof, TreePage, VersionsPage, NewLink },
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

const tokens: Record<Right | 'any', string> = {
  any: 'some token or key',
  read: 'a read token, a key that can read, or the full token',
  send: "the producer's ingest token, a key that can send, or the full token",
  delete: 'a key that can delete, or the full token',
  admin: 'a key with the right admin, or the full token',
  full: 'the full token',
};

function describeContent(content: Content): object {
  return Object.fromEntries(
    Object.entries(content).map(([type, schema]) => [type, schema ? { schema: describeSchema(schema) } : {}]),
  );
}

function describeParameter({ schema, description, ...place }: Parameter): object {
  const { description: forms = '', ...described } = describeSchema(schema);
  const required = !v.is(schema, undefined);
  return { ...place, required, description: `${description} ${forms}`.trim(), schema: described };
}

function describeRoute(id: string, route: Route, tag: string): object {
  const { summary, right, scoped, parameters, query, body, replies } = route;
  const limited = scoped || right === 'full' ? '' : ' A key with a scope is refused.';
  const all: Route['replies'] = {
    default: ['A refusal or a failure. Go by `code`.', json(ErrorReply)],
    ...replies,
  };
  const responses = Object.entries(all).map(([status, [description, content]]) => [
    status,
    { description, content: content && describeContent(content) },
  ]);
  return {
    operationId: id,
    tags: [tag],
    summary,
    ...(right ? { description: `On a node with tokens, this needs ${tokens[right]}.${limited}` } : { security: [] }),
    parameters: (parameters || query) && [...(parameters ?? []), ...(query?.parameters ?? [])].map(describeParameter),
    requestBody: body && { required: true, content: describeContent(body) },
    responses: Object.fromEntries(responses),
  };
}

export function buildDocument(): object {
  const paths: Record<string, object> = {};
  for (const [tag, routes] of Object.entries(routeGroups)) {
    for (const [id, route] of Object.entries<Route>(routes))
      paths[route.path] = { ...paths[route.path], [route.method]: describeRoute(id, route, tag) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'dropmesh', version },
    // Relative to this document, so it holds behind a gateway's prefix too.
    servers: [{ url: '.' }],
    // The empty entry is a node without tokens.
    security: [{ bearer: [] }, { basic: [] }, {}],
    paths,
    components: {
      schemas: componentSchemas(),
      securitySchemes: {
        bearer: { type: 'http', scheme: 'bearer' },
        basic: { type: 'http', scheme: 'basic', description: 'The token as the password, with any user name.' },
      },
    },
  };
}
