import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { messageOf } from '../../shared/base/errors.ts';
import type { TaskRequest, TasksPage } from '../../shared/protocol/tasks.ts';
import { getTasks, sendToTasks } from '../api.ts';
import { formatTime } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Panel } from '../parts.tsx';
import { type Send, Task } from './task.tsx';

interface Props {
  types: TasksPage['types'];
  onStart(request: TaskRequest): void;
  onFault(text: string): void;
}

export function StartForm({ types, onStart, onFault }: Props): VNode {
  const [type, setType] = useState(types[0]?.name ?? '');
  const [params, setParams] = useState('');
  const submit = (event: Event): void => {
    event.preventDefault();
    try {
      onStart({ type, params: JSON.parse(params.trim() || '{}') });
    } catch {
      onFault('The parameters must be JSON, such as {"prefix": "scans/"}.');
    }
  };
  return (
    <form class="bar upload" onSubmit={submit}>
      <span class="quiet">{types.find(({ name }) => name === type)?.description}</span>
      <select aria-label="Type" value={type} onChange={(event) => setType(event.currentTarget.value)}>
        {types.map(({ name }) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <input
        aria-label="Parameters"
        placeholder="Parameters, as JSON"
        value={params}
        onInput={(event) => setParams(event.currentTarget.value)}
      />
      <button type="submit">Start</button>
    </form>
  );
}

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
