import * as v from 'valibot';
import { version } from '../../shared/base/version.ts';
import type { Right } from '../../shared/protocol/service.ts';
import { eventOperations } from '../../shared/protocol/routes/events.ts';
import { fileOperations } from '../../shared/protocol/routes/files.ts';
import { lockOperations } from '../../shared/protocol/routes/locks.ts';
import { nodeOperations } from '../../shared/protocol/routes/node.ts';
import { type Content, json, type Operation, type Parameter } from '../../shared/protocol/routes/route.ts';
import { componentSchemas, describeSchema, ErrorReply } from './schemas.ts';
import { taskOperations } from '../../shared/protocol/routes/tasks.ts';
import { transferOperations } from '../../shared/protocol/routes/transfer.ts';

const groups = {
  files: fileOperations,
  node: nodeOperations,
  locks: lockOperations,
  tasks: taskOperations,
  events: eventOperations,
  transfer: transferOperations,
};

const tokens: Record<Right, string> = {
  read: 'a read token or the full token',
  send: "the producer's ingest token or the full token",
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

function describeOperation({ id, summary, right, parameters, body, replies }: Operation, tag: string): object {
  const all: Operation['replies'] = {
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
    ...(right ? { description: `On a node with tokens, this needs ${tokens[right]}.` } : { security: [] }),
    parameters: parameters?.map(describeParameter),
    requestBody: body && { required: true, content: describeContent(body) },
    responses: Object.fromEntries(responses),
  };
}

export function buildDocument(): object {
  const paths: Record<string, object> = {};
  for (const [tag, operations] of Object.entries(groups)) {
    for (const operation of operations) {
      paths[operation.path] = { ...paths[operation.path], [operation.method]: describeOperation(operation, tag) };
    }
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
