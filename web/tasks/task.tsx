import type { VNode } from 'preact';
import { getFailures, type TaskInfo } from '../api.ts';
import { counted, formatCount, formatSpan, formatTime, legible } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Age, Badge, type Tone } from '../parts.tsx';

export type Send = (method: string, path: string, body?: object) => void;

function toneOf({ state, failed, error }: TaskInfo): Tone {
  if (state === 'failed') return 'bad';
  if (failed > 0 || error || state === 'paused') return 'warn';
  return state === 'done' ? 'good' : 'plain';
}

function summaryOf({
  state,
  succeeded,
  failed,
  total,
  rate,
  secondsLeft,
  active,
  queued,
  outcomes,
  nextRunAt,
}: TaskInfo): string {
  const parts = [
    `${formatCount(succeeded + failed)} of ${total === null ? '?' : formatCount(total)}`,
    ...Object.entries(outcomes).map(([word, count]) => `${formatCount(count)} ${legible(word)}`),
    state !== 'paused' && `${formatCount(rate)} a second`,
    secondsLeft !== null && `${formatSpan(secondsLeft * 1000)} left`,
    state === 'running' && `${active} active, ${queued} queued`,
    nextRunAt && `next run ${formatTime(nextRunAt)}`,
  ];
  return parts.filter(Boolean).join(' · ');
}

function Failures({ task }: { task: TaskInfo }): VNode {
  const { value: page } = usePoll((signal) => getFailures(task, signal), [task.failed, task.state], 60_000);
  return (
    <details>
      <summary>{counted(task.failed, 'item')} failed</summary>
      <ul class="reasons">
        {page?.failures.map(({ item, error }) => (
          <li key={item}>
            <code>{legible(item)}</code> {error}
          </li>
        ))}
        {page?.next && <li>The first {page.failures.length} are shown.</li>}
      </ul>
    </details>
  );
}

function Controls({ task, send }: { task: TaskInfo; send: Send }): VNode {
  const { id, state, endedAt, failed, nextRunAt } = task;
  const button = (text: string, method: string, path: string, body?: object): VNode => (
    <button type="button" onClick={() => send(method, `/${id}${path}`, body)}>
      {text}
    </button>
  );
  // Not controlled, or each refresh would undo what is being typed. The key brings in a change from elsewhere.
  const knob = (label: string, field: 'concurrency' | 'queueLimit'): VNode => (
    <label class="knob">
      {label}{' '}
      <input
        key={task[field]}
        type="number"
        min={1}
        defaultValue={task[field]}
        onChange={({ currentTarget }) => send('PATCH', `/${id}`, { [field]: Number(currentTarget.value) })}
      />
    </label>
  );
  return (
    <>
      {!endedAt && knob('Concurrency', 'concurrency')}
      {!endedAt && knob('Queue limit', 'queueLimit')}
      {(state === 'running' || nextRunAt) && button('Pause', 'PATCH', '', { state: 'paused' })}
      {state === 'paused' && button('Resume', 'PATCH', '', { state: 'running' })}
      {endedAt && (failed > 0 || state !== 'done') && button('Retry', 'POST', '/retry')}
      {(!endedAt || (nextRunAt && id !== 'scrub')) && button('Cancel', 'DELETE', '')}
    </>
  );
}

export function Task({ task, now, send }: { task: TaskInfo; now: number; send: Send | undefined }): VNode {
  const { id, type, params, state, succeeded, failed, total, error, notes, startedAt } = task;
  const share =
    total === null && state === 'running'
      ? {}
      : { max: total || 1, value: total === 0 ? 1 : total ? succeeded + failed : 0 };
  return (
    <article class="card" aria-label={`${type} ${id}`}>
      <div class="bar">
        <h3>
          {type} <Badge tone={toneOf(task)}>{state}</Badge>
        </h3>
        {send && <Controls task={task} send={send} />}
      </div>
      <p class="quiet">
        <code>{id}</code> started <Age time={startedAt} now={now} />{' '}
        {Object.keys(params).length > 0 && <code>{legible(JSON.stringify(params))}</code>}
      </p>
      <progress {...share} aria-label="Items handled" />
      <p>{summaryOf(task)}</p>
      {error && <p class={`notice ${state === 'failed' ? 'bad' : 'warn'}`}>{error}</p>}
      {notes.map((note) => (
        <p key={note} class="quiet">
          {note}
        </p>
      ))}
      {failed > 0 && <Failures task={task} />}
    </article>
  );
}
