import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { messageOf } from '../../shared/base/errors.ts';
import { getTasks, sendToTasks } from '../api.ts';
import { formatTime } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Panel } from '../parts.tsx';
import { StartForm } from './start-form.tsx';
import { type Send, Task } from './task.tsx';

export function Tasks({ readOnly, now }: { readOnly: boolean; now: number }): VNode {
  const [changes, setChanges] = useState(0);
  const [refusal, setRefusal] = useState('');
  const { value: page, error } = usePoll(getTasks, changes, 1000);
  const send: Send = (...call) =>
    void sendToTasks(...call)
      .then(
        () => setRefusal(''),
        (failure) => setRefusal(`The node refused: ${messageOf(failure)}.`),
      )
      .finally(() => setChanges((count) => count + 1));
  const nextScrub = page?.nextScrubAt && <span class="quiet">Next scrub: {formatTime(page.nextScrubAt)}</span>;
  return (
    <Panel id="task-list" title="Tasks" tools={nextScrub}>
      {page && !readOnly && (
        <StartForm types={page.types} onStart={(body) => send('POST', '', body)} onFault={setRefusal} />
      )}
      <p class="notice bad" role="alert">
        {error ? `The tasks could not be listed: ${error}.` : refusal}
      </p>
      {page?.tasks.length === 0 && <p class="empty">No task has run on this node yet.</p>}
      {page?.tasks.map((task) => (
        <Task key={task.id} task={task} now={now} send={readOnly ? undefined : send} />
      ))}
      {page?.next && <p class="quiet">Older tasks are not shown.</p>}
    </Panel>
  );
}
