// What a service call is measured against: Hono on Node, with nothing in between.
import { serve } from '@hono/node-server';
import { Hono } from 'hono';

const app = new Hono().post('/echo', async (c) => c.json(await c.req.json()));
serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.argv[2]) });
