import type { VNode } from 'preact';
import { type Finding, retryMessages, type Status, send } from '../api.ts';
import { can, isScoped, useViewer } from '../context.ts';
import { ActionButton, notify } from '../parts/notices.tsx';
import { rpc } from '../request.ts';
import { consoleOf, linkTo } from '../route.ts';

/** What the console can do about a finding, if the key may. */
export function Remedy({
  finding: { kind, subject, node },
  status,
}: {
  finding: Finding;
  status: Status;
}): VNode | null {
  const { session } = useViewer();
  const peer = status.peers.find(({ name }) => name === node);
  const administers = can(session, 'admin') && !isScoped(session);
  // The subject of these is the node's name, a space, and the task or the target.
  const part = subject.slice(node.length + 1);
  const link = (text: string, page: string): VNode => (
    <a class="button" href={(peer ? consoleOf(peer) : '') + linkTo(page)}>
      {peer ? `${text} on node ${node}` : text}
    </a>
  );
  const button = (text: string, outcome: string, act: () => Promise<unknown>): VNode => (
    <ActionButton onAct={() => act().then(() => notify({ text: outcome }))}>{text}</ActionButton>
  );
  const start = (text: string, type: string): VNode | false =>
    administers &&
    (peer
      ? link('Tasks', 'tasks')
      : button(text, `The task ${type} has started.`, () => send('POST', 'tasks', { type })));
  const remedies: Record<string, () => VNode | false> = {
    parked: () =>
      can(session, 'full') && button('Retry', 'They will be tried again.', () => retryMessages(node, { target: part })),
    undelivered: () => !isScoped(session) && link('Events', 'events'),
    task: () =>
      peer || !administers ? (
        link('Tasks', 'tasks')
      ) : (
        <>
          {status.troubledTasks?.some(({ id, state }) => id === part && ['done', 'failed'].includes(state)) &&
            button('Retry', 'The task goes on.', () => send('POST', `tasks/${part}/retry`))}
          {link('Tasks', 'tasks')}
        </>
      ),
    damaged: () => start('Start a scrub', 'scrub'),
    'blobs-left': () => start('Move the bytes', 'move-blobs'),
    'blobs-lost': () => start('Fetch the bytes', 'move-blobs'),
    space: () => link('Usage', 'usage'),
    'watcher-twins': () =>
      can(session, 'send') &&
      button('Forget those that are gone', 'Those that still run will report again.', () =>
        rpc('uploads', 'forget', { producer: subject }),
      ),
  };
  const remedy = remedies[kind]?.();
  return remedy ? <div class="buttons">{remedy}</div> : null;
}
