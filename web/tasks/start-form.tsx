import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { TaskRequest, TasksPage } from '../../shared/protocol/tasks.ts';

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
