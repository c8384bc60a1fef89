import { serve } from '@hono/node-server';
import * as functions from 'dropmesh/functions';
import { Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { cors } from 'hono/cors';
import { secureHeaders } from 'hono/secure-headers';

const { openNode, ...factories } = functions;
const more = JSON.parse(process.env.MORE_OPTIONS ?? '{}');
const node = await openNode({
  name: 'a',
  mongo: String(process.env.MONGO_URL),
  noAuth: true,
  minFreeBytes: 0,
  ...more,
});

// These touch the request's body before our handlers do, and the response before and after.
const app = new Hono().use(cors(), secureHeaders(), bodyLimit({ maxSize: 2 ** 30 }));
for (const create of Object.values(factories)) app.route('/mesh', create(node));
serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.env.PORT) });
