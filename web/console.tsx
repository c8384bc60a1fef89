import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { getStatus } from './api.ts';
import { Events } from './events/events.tsx';
import { Files } from './files/files.tsx';
import { legible } from './format.ts';
import { useHash, usePoll } from './hooks.ts';
import { Nodes } from './overview/nodes.tsx';
import { Producers } from './overview/producers.tsx';
import { Verdict } from './overview/verdict.tsx';
import { Badge } from './parts.tsx';
import { Tasks } from './tasks/tasks.tsx';
import { Traffic } from './traffic/traffic.tsx';
import { Upload } from './upload/upload.tsx';

const pages = { '#': 'Overview', '#tasks': 'Tasks', '#events': 'Events' };

export function Console({ readOnly }: { readOnly: boolean }): VNode {
  const { value: status, error } = usePoll(getStatus, null, 2000);
  // Counts this page's own uploads and deletions, after which the list of files is read again at once.
  const [changes, setChanges] = useState(0);
  const changed = (): void => setChanges((count) => count + 1);
  const hash = useHash();
  const page = hash in pages ? hash : '#';
  const stale = error !== undefined;
  return (
    <>
      <header class="masthead">
        <h1>dropmesh</h1>
        {status && <span class="quiet">as seen by node {legible(status.name)}</span>}
        {readOnly && <Badge tone="plain">Read only</Badge>}
        <nav aria-label="Console">
          {Object.entries(pages).map(([href, title]) => (
            <a key={href} href={href} aria-current={href === page ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
      </header>
      <main>
        <Verdict status={status} error={error} />
        {status && page === '#tasks' && <Tasks readOnly={readOnly} now={status.now} />}
        {status && page === '#events' && <Events now={status.now} />}
        {status && (
          // Only hidden, so that uploads go on.
          <div class="panels" data-stale={stale} hidden={page !== '#'}>
            <Nodes status={status} stale={stale} />
            <Producers status={status} stale={stale} />
            <Traffic now={status.now} />
            <Files status={status} readOnly={readOnly} changes={changes} onChange={changed}>
              <Upload readOnly={readOnly} onStored={changed} />
            </Files>
          </div>
        )}
      </main>
    </>
  );
}
