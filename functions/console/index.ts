import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';

export interface Page {
  headers: Record<string, string>;
  htmlFor(right: string): string;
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
export async function loadPage(): Promise<Page> {
  const read = (name: string): Promise<string> => readFile(new URL(name, assets), 'utf8');
  const [script, style] = await Promise.all([read('console.js'), read('console.css')]);
  return {
    headers: {
      'content-security-policy': policyFor(script, style),
      'x-content-type-options': 'nosniff',
      'referrer-policy': 'same-origin',
      'cache-control': 'private, no-cache',
    },
    htmlFor: (right) => `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>dropmesh</title>
<link rel="icon" href="data:,">
<style>${style}</style>
<body data-right="${right}">
<noscript>The console needs JavaScript. <a href="status">/status</a> has the same facts.</noscript>
<script>${script}</script>
</body>
</html>
`,
  };
}

/** Serves the console. It needs no store, so it can still say that the store is down. */
export function createConsole(node: HttpContext): App {
  let page: Page | undefined;
  return serveRoutes(node, {
    async getConsole({ c, caller }) {
      page ??= await loadPage();
      return c.html(page.htmlFor(caller.can.includes('full') ? 'full' : caller.can.join(' ')), 200, page.headers);
    },
  });
}
