import type { HttpBindings } from '@hono/node-server';
import { DropmeshClient, type FileInfo } from 'dropmesh';
import { createFiles, type DropmeshNode, openNode } from 'dropmesh/functions';
import { Hono } from 'hono';

const node: DropmeshNode = await openNode({ name: 'a', mongo: 'mongodb://127.0.0.1', noAuth: true });
new Hono<{ Bindings: HttpBindings; Variables: { user: string } }>().route('/', createFiles(node));
const file: FileInfo = await new DropmeshClient({ url: 'http://127.0.0.1:7400' }).file('id');

// Each of these would pass if a declaration had decayed to `any`.
// @ts-expect-error
file.size.toFixed();
// @ts-expect-error
await openNode({ name: 'a' });
// @ts-expect-error
createFiles(node).nothing();
