import type { ComponentType, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { Audit } from './access/audit.tsx';
import { Keys } from './access/keys.tsx';
import { getStatus, type Session } from './api.ts';
import { Banner } from './banner/banner.tsx';
import { can, isScoped, ViewerContext } from './context.ts';
import { Events } from './events/events.tsx';
import { Files } from './files/files.tsx';
import { Trash } from './files/trash.tsx';
import { legible } from './format.ts';
import { useLoad } from './load.ts';
import { Overview } from './overview/overview.tsx';
import { Usage } from './overview/usage.tsx';
import { Dialogs } from './parts/dialog.tsx';
import { ActionButton, Empty, Notices } from './parts/notices.tsx';
import { linkTo, type Params, useRoute } from './route.ts';
import { Runs } from './runs/runs.tsx';
import { Tasks } from './tasks/tasks.tsx';
import type { UploadQueue } from './upload/queue.ts';
import { Transfers } from './upload/transfers.tsx';
import { UploadPage } from './upload/upload.tsx';

interface Page {
  title: string;
  View: ComponentType<{ params: Params; uploads: UploadQueue }>;
  isFor(session: Session): boolean;
}

const reads = (session: Session): boolean => can(session, 'read');
const administers = (session: Session): boolean => can(session, 'admin');

const pages = new Map<string, Page>([
  ['overview', { title: 'Overview', View: Overview, isFor: reads }],
  ['files', { title: 'Files', View: Files, isFor: reads }],
  ['upload', { title: 'Upload', View: UploadPage, isFor: (session) => can(session, 'send') && !reads(session) }],
  ['runs', { title: 'Runs', View: Runs, isFor: reads }],
  ['trash', { title: 'Trash', View: Trash, isFor: reads }],
  ['usage', { title: 'Usage', View: Usage, isFor: reads }],
  ['tasks', { title: 'Tasks', View: Tasks, isFor: reads }],
  ['events', { title: 'Events', View: Events, isFor: (session) => reads(session) && !isScoped(session) }],
  ['keys', { title: 'Keys', View: Keys, isFor: administers }],
  ['audit', { title: 'Audit', View: Audit, isFor: administers }],
]);

interface Props {
  session: Session;
  uploads: UploadQueue;
  onSignOut(): Promise<void>;
}

export function Console({ session, uploads, onSignOut }: Props): VNode {
  const load = useLoad(async (signal) => (reads(session) ? getStatus(signal) : undefined), null, 2000);
  const { value: status } = load;
  const route = useRoute();
  const offered = [...pages].filter(([, { isFor }]) => isFor(session));
  // Whoever does not run the mesh has come for the files.
  const name = route.page || (reads(session) && !administers(session) ? 'files' : offered[0]?.[0]);
  const page = offered.find(([one]) => one === name)?.[1];
  const view = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    // The filters change the address, so it has to name the page.
    if (name && !route.page) history.replaceState(null, '', location.href.split('#')[0] + linkTo(name));
    if (route.visit === 0) return;
    view.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [route.visit]);
  return (
    <ViewerContext.Provider value={{ session, status, stale: load.error !== undefined }}>
      <header class="masthead">
        <div class="bar">
          <h1>dropmesh {status && <span class="quiet">node {legible(status.name)}</span>}</h1>
          {session.by !== 'none' && (
            <span class="quiet">
              {session.name}
              {!can(session, 'full') && ` can ${session.can.join(', ')}`}
            </span>
          )}
          {session.by === 'cookie' && <ActionButton onAct={onSignOut}>Sign out</ActionButton>}
        </div>
        <nav aria-label="Console">
          {offered.map(([one, { title }]) => (
            <a key={one} href={linkTo(one)} aria-current={one === name ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
      </header>
      <main class="stack" tabIndex={-1}>
        <Banner load={load} page={page?.title} isOpen={name === 'overview'} />
        <Transfers uploads={uploads} />
        <div ref={view} key={route.visit} class="stack" tabIndex={-1}>
          {page ? (
            <page.View params={route.params} uploads={uploads} />
          ) : (
            <Empty>{name && !pages.has(name) ? 'There is no such page.' : 'This key has no right to this page.'}</Empty>
          )}
        </div>
        <Notices />
        <Dialogs />
      </main>
    </ViewerContext.Provider>
  );
}
