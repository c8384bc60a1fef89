import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { TaskInfo } from '../../shared/protocol/tasks.ts';
import { get, send } from '../api.ts';
import { useViewer } from '../context.ts';
import { counted, formatCount, formatSpan, formatTime, legible } from '../format.ts';
import { useAction, useLoad } from '../load.ts';
import { ActionButton, Failure, Loaded, notify } from '../parts/notices.tsx';
import { Age, Badge, type Tone } from '../parts/text.tsx';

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
  everyMs,
  nextRunAt,
}: TaskInfo): string {
  const parts = [
    `${formatCount(succeeded + failed)} of ${total === null ? '?' : formatCount(total)}`,
    ...Object.entries(outcomes).map(([word, count]) => `${formatCount(count)} ${legible(word)}`),
    state !== 'paused' && `${formatCount(rate)} a second`,
    secondsLeft !== null && `${formatSpan(secondsLeft * 1000)} left`,
    state === 'running' && `${active} active, ${queued} queued`,
    everyMs && `repeats after ${formatSpan(everyMs)}`,
    nextRunAt && `next run ${formatTime(nextRunAt)}`,
  ];
  return parts.filter(Boolean).join(' · ');
}

function Failures({ task: { id, failed, state } }: { task: TaskInfo }): VNode {
  const page = useLoad((signal) => get<'listTaskFailures'>(`tasks/${id}/failures`, signal), [id, state], 10_000);
  return (
    <details>
      <summary>{counted(failed, 'item')} failed</summary>
      <Loaded of={page}>
        {({ failures, next }) => (
          <ul class="reasons">
            {failures.map(({ item, error }) => (
              <li key={item}>
                <code>{legible(item)}</code> {legible(error)}
              </li>
            ))}
            {next && <li>The first {failures.length} are shown.</li>}
          </ul>
        )}
      </Loaded>
    </details>
  );
}

/** The field owns its text, and takes the task's value only while nobody is in it. */
function Knob({ task, label, field }: { task: TaskInfo; label: string; field: 'concurrency' | 'queueLimit' }): VNode {
  const input = useRef<HTMLInputElement>(null);
  const { run } = useAction();
  const latest = useRef(task[field]);
  useLayoutEffect(() => {
    if (input.current && input.current !== document.activeElement) input.current.value = String(task[field]);
  }, [task]);
  const tune = async (): Promise<void> => {
    // An arrow key may be pressed again before the answer.
    for (let sent: number | undefined; sent !== latest.current; ) {
      sent = latest.current;
      await send('PATCH', `tasks/${task.id}`, { [field]: sent });
    }
  };
  const onChange = async ({ currentTarget }: { currentTarget: HTMLInputElement }): Promise<void> => {
    latest.current = Number(currentTarget.value);
    notify({ error: await run(tune) });
  };
  return (
    <label class="knob">
      {label} <input ref={input} type="number" min={1} onChange={onChange} />
    </label>
  );
}

function Controls({ task }: { task: TaskInfo }): VNode {
  const { id, state, endedAt, failed, nextRunAt } = task;
  const button = (text: string, method: string, path = '', body?: object): VNode => (
    <ActionButton onAct={() => send(method, `tasks/${id}${path}`, body)}>{text}</ActionButton>
  );
  const isPaused = state === 'paused';
  const isFinding = useViewer().status?.troubledTasks?.some((troubled) => troubled.id === id);
  const isStanding = !endedAt || (nextRunAt && id !== 'scrub');
  return (
    <>
      {!endedAt && <Knob task={task} label="Concurrency" field="concurrency" />}
      {!endedAt && <Knob task={task} label="Queue limit" field="queueLimit" />}
      {(state === 'running' || nextRunAt || isPaused) &&
        button(isPaused ? 'Resume' : 'Pause', 'PATCH', '', { state: isPaused ? 'running' : 'paused' })}
      {endedAt && (failed > 0 || state !== 'done') && button('Retry', 'POST', '/retry')}
      {isStanding && button('Cancel', 'DELETE')}
      {!isStanding && isFinding && button('Dismiss', 'DELETE')}
    </>
  );
}

export function Task({ task, maySteer }: { task: TaskInfo; maySteer: boolean }): VNode {
  const { id, type, params, state, succeeded, failed, total, error, notes, startedAt } = task;
  const share =
    total === null && state === 'running'
      ? {}
      : { max: total || 1, value: total === 0 ? 1 : total ? succeeded + failed : 0 };
  return (
    <article class="card" aria-label={`${type} ${id}`} tabIndex={-1}>
      <div class="bar">
        <h3>
          {type} <Badge tone={toneOf(task)}>{state}</Badge>
        </h3>
        {maySteer && <Controls task={task} />}
      </div>
      <p class="quiet">
        <code>{id}</code> started <Age time={startedAt} />
        {Object.entries(params).map(([name, value]) =>
          legible(` · ${name}: ${typeof value === 'string' ? value : JSON.stringify(value)}`),
        )}
      </p>
      <progress {...share} aria-label="Items handled" />
      <p>{summaryOf(task)}</p>
      <Failure error={error ? `${state === 'running' ? 'it waits: ' : ''}${error}` : undefined} />
      {notes.map((note) => (
        <p key={note} class="quiet">
          {legible(note)}
        </p>
      ))}
      {failed > 0 && <Failures task={task} />}
    </article>
  );
}
