import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { credentialOf } from '../../shared/http/server/access.ts';
import {
  type App,
  createApp,
  type HttpContext,
  isBrowser,
  type RequestContext,
  serveRoutes,
} from '../../shared/http/server/app.ts';
import { endSession } from '../../shared/http/server/session.ts';
import type { Uses } from '../../shared/mesh/context.ts';

interface Page {
  headers: Record<string, string>;
  html: string;
}

// The build puts the assets beside the bundled program. Run from source, they are in its output folder.
const assets = new URL(import.meta.url.endsWith('.ts') ? '../../dist/' : './', import.meta.url);

function policyFor(script: string, style: string): string {
  const only = (text: string): string => `'sha256-${hash('sha256', text, 'base64')}'`;
  return [
    "default-src 'none'",
    `script-src ${only(script)}`,
    `style-src ${only(style)}`,
    "connect-src 'self'",
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; ');
}

/** One document with everything in it, so that a gateway cannot mix the assets of two releases. */
async function loadPage(): Promise<Page> {
  const read = (name: string): Promise<string> => readFile(new URL(name, assets), 'utf8');
  const [script, style] = await Promise.all([read('console.js'), read('console.css')]);
  return {
    headers: {
      'content-security-policy': policyFor(script, style),
      'x-content-type-options': 'nosniff',
      'referrer-policy': 'same-origin',
      'cache-control': 'private, no-cache',
      vary: 'accept',
    },
    html: `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>dropmesh</title>
<link rel="icon" href="data:,">
<style>${style}</style>
<body>
<noscript>The console needs JavaScript. <a href="status">/status</a> has the same facts.</noscript>
<script>${script}</script>
</body>
</html>
`,
  };
}

/** Serves the console, and signs in to it. With a token it needs no store, so it can still say that the store is down. */
export function createConsole(node: HttpContext & Uses<'database'>): App {
  let page: Page | undefined;
  async function sendPage(c: RequestContext): Promise<Response> {
    page ??= await loadPage();
    return c.html(page.html, 200, page.headers);
  }
  // The page has no data, and a browser needs it to sign in.
  const app = createApp(node.log, node.access).get('/', (c, next) => (isBrowser(c) ? sendPage(c) : next()));
  return serveRoutes(
    node,
    {
      getConsole: ({ c }) => sendPage(c),
      async getSession({ c, caller: { name, can, producers = null, prefix = null, key } }) {
        c.header('cache-control', 'no-store');
        return {
          ...{ name, can: [...can], producers, prefix },
          expiresAt: key?.expiresAt ? new Date(key.expiresAt).toISOString() : null,
          by: node.access.isOpen ? 'none' : credentialOf(c).cookie ? 'cookie' : 'header',
          deletes: !node.database.noDelete,
        };
      },
      async signIn({ c }) {
        node.access.signIn(c);
        return c.body(null, 204);
      },
      async signOut({ c }) {
        endSession(c);
        return c.body(null, 204);
      },
    },
    app,
  );
}
