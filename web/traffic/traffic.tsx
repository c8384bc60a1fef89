import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { getStats } from '../api.ts';
import { usePoll } from '../hooks.ts';
import { Choice, Panel } from '../parts.tsx';
import { Chart } from './chart.tsx';
import { type Traffic as Counts, spanUntil, trafficOf } from './series.ts';

const splits = [
  ['producer', 'By producer'],
  ['consumer', 'By consumer'],
] as const;

// The longer the range, the more the node has to add up, so the less often it is asked.
const ranges = {
  '10 min': { intervalMs: 10_000, intervals: 60, everyMs: 2000 },
  '1 hour': { intervalMs: 60_000, intervals: 60, everyMs: 5000 },
  '24 hours': { intervalMs: 15 * 60_000, intervals: 96, everyMs: 60_000 },
};
type Range = keyof typeof ranges;
const rangeOptions = (Object.keys(ranges) as Range[]).map((range) => [range, range] as const);

/** One fewer than the theme has colours for series: the last is for the rest. */
const namedSeries = 5;

export function Traffic({ now }: { now: number }): VNode {
  const [by, setBy] = useState<'producer' | 'consumer'>('producer');
  const [range, setRange] = useState<Range>('1 hour');
  const { intervalMs, intervals, everyMs } = ranges[range];
  const load = async (signal: AbortSignal): Promise<Counts> => {
    const span = spanUntil(now, intervalMs, intervals);
    const query = { from: span.from, interval: `${intervalMs}ms`, by, top: namedSeries };
    return trafficOf(await getStats(query, signal), span);
  };
  const { value: traffic, error } = usePoll(load, [by, range], everyMs);
  const tools = (
    <>
      <Choice label="Split" options={splits} value={by} onChoose={setBy} />
      <Choice label="Range" options={rangeOptions} value={range} onChoose={setRange} />
    </>
  );
  const content = (): VNode => {
    if (error) return <p class="empty bad">The counts could not be read: {error}.</p>;
    if (!traffic) return <p class="empty">Loading…</p>;
    if (traffic.series.length === 0) return <p class="empty">No fragment was stored in this time.</p>;
    return <Chart traffic={traffic} />;
  };
  return (
    <Panel id="traffic" title="Fragments per minute" tools={tools}>
      {content()}
    </Panel>
  );
}
