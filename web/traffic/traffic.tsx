import type { VNode } from 'preact';
import { get } from '../api.ts';
import { useLoad } from '../load.ts';
import { ChoiceFilter } from '../parts/filters.tsx';
import { Empty, Loaded } from '../parts/notices.tsx';
import { Panel } from '../parts/panel.tsx';
import type { Params } from '../route.ts';
import { Chart } from './chart.tsx';
import { type Traffic as Counts, spanUntil, trafficOf } from './series.ts';

const splits = [
  ['producer', 'By producer'],
  ['consumer', 'By node'],
] as const;

// The longer the range, the more the node has to add up, so the less often it is asked.
const ranges = [
  { name: '1h', text: '1 hour', intervalMs: 60_000, intervals: 60, everyMs: 5000 },
  { name: '10m', text: '10 min', intervalMs: 10_000, intervals: 60, everyMs: 2000 },
  { name: '24h', text: '24 hours', intervalMs: 15 * 60_000, intervals: 96, everyMs: 60_000 },
] as const;

/** One fewer than the theme has colours for series: the last is for the rest. */
const namedSeries = 5;

export function Traffic({ now, params }: { now: number; params: Params }): VNode {
  const by = params.by === 'consumer' ? 'consumer' : 'producer';
  const { intervalMs, intervals, everyMs } = ranges.find(({ name }) => name === params.range) ?? ranges[0];
  const load = async (signal: AbortSignal): Promise<Counts> => {
    const span = spanUntil(now, intervalMs, intervals);
    const query = { from: span.from, interval: `${intervalMs}ms`, by, top: namedSeries };
    return trafficOf(await get<'getStats'>('stats', signal, query), span);
  };
  const tools = (
    <>
      <ChoiceFilter name="by" label="Split" options={splits} />
      <ChoiceFilter name="range" label="Range" options={ranges.map(({ name, text }) => [name, text])} />
    </>
  );
  return (
    <Panel title="Fragments per minute" tools={tools}>
      <Loaded of={useLoad(load, [by, intervalMs], everyMs)}>
        {(traffic) =>
          traffic.series.length > 0 ? <Chart traffic={traffic} /> : <Empty>No fragment was stored in this time.</Empty>
        }
      </Loaded>
    </Panel>
  );
}
