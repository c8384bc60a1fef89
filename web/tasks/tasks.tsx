import type { VNode } from 'preact';
import { get } from '../api.ts';
import { formatTime } from '../format.ts';
import { useLoad } from '../load.ts';
import { DialogButton } from '../parts/dialog.tsx';
import { Empty, Loaded } from '../parts/notices.tsx';
import { Pages, Panel, pageSize } from '../parts/panel.tsx';
import type { Params } from '../route.ts';
import { StartTask } from './start.tsx';
import { Task } from './task.tsx';

export function Tasks({ params: { cursor } }: { params: Params }): VNode {
  const page = useLoad((signal) => get<'listTasks'>('tasks', signal, { cursor, limit: pageSize }), cursor ?? '', 1000);
  const types = page.value?.types.filter(({ allowed }) => allowed) ?? [];
  const tools = (
    <>
      {page.value?.nextScrubAt && <span class="quiet">Next scrub: {formatTime(page.value.nextScrubAt)}</span>}
      {types.length > 0 && (
        <DialogButton title="Start a task" content={<StartTask types={types} />}>
          Start a task
        </DialogButton>
      )}
    </>
  );
  return (
    <Panel title="Tasks" tools={tools}>
      <Loaded of={page}>
        {({ tasks, next }) => (
          <>
            {tasks.length === 0 && <Empty>No task has run on this node yet.</Empty>}
            {tasks.map((task) => (
              <Task key={task.id} task={task} maySteer={types.some(({ name }) => name === task.type)} />
            ))}
            <Pages next={next} />
          </>
        )}
      </Loaded>
    </Panel>
  );
}
