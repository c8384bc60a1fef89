import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { counted, formatCount, formatTime } from '../format.ts';
import { Name } from '../parts/text.tsx';
import type { Traffic } from './series.ts';

const height = 170;

/** A canvas knows no style sheet, so it asks for the theme's colour each time it draws. */
function themed(name: string): () => string {
  return () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
}

/** uPlot does not stack: each series is drawn as its running sum, the tallest first. */
function stacked({ from, intervalMs, intervals, series }: Traffic): uPlot.AlignedData {
  const middles = Array.from({ length: intervals }, (_, i) => from + (i + 0.5) * intervalMs);
  let sums: number[] = [];
  const layers = series.map(({ perMinute }) => {
    sums = perMinute.map((rate, i) => rate + (sums[i] ?? 0));
    return sums;
  });
  return [middles, ...layers.reverse()];
}

/** The times are the middles of the bars, so the axis reaches half a bar further each way. */
function withWholeBars({ data: [times] }: uPlot, first: number, last: number): uPlot.Range.MinMax {
  const half = (last - first) / (times.length - 1) / 2;
  return [first - half, last + half];
}

function optionsFor(layers: number, width: number, onPoint: (slot: number | null) => void): uPlot.Options {
  const axis = { stroke: themed('quiet'), ticks: { show: false }, grid: { stroke: themed('line'), width: 1 } };
  const clock = (time: number): string => new Date(time).toLocaleTimeString(undefined, { timeStyle: 'short' });
  const bars = Array.from({ length: layers }, (_, i) => ({
    fill: themed(`series-${layers - 1 - i}`),
    width: 0,
    paths: uPlot.paths.bars?.({ size: [0.8] }),
    points: { show: false },
  }));
  return {
    width,
    height,
    ms: 1,
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: { x: { range: withWholeBars }, y: { range: (_, __, max) => [0, Math.max(max, 1) * 1.05] } },
    axes: [
      { ...axis, size: 26, space: 110, grid: { show: false }, values: (_, times) => times.map(clock) },
      { ...axis, size: 58 },
    ],
    series: [{}, ...bars],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
  };
}

export function Chart({ traffic }: { traffic: Traffic }): VNode {
  const { series, from, intervalMs } = traffic;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const [slot, setSlot] = useState<number | null>(null);

  useEffect(() => {
    const element = frame.current;
    if (!element) return;
    const chart = new uPlot(optionsFor(series.length, element.clientWidth, setSlot), stacked(traffic), element);
    plot.current = chart;
    const resizes = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height }));
    resizes.observe(element);
    const scheme = matchMedia('(prefers-color-scheme: dark)');
    scheme.onchange = () => chart.redraw();
    return () => {
      scheme.onchange = null;
      resizes.disconnect();
      chart.destroy();
    };
  }, [series.length]);
  useEffect(() => plot.current?.setData(stacked(traffic)), [traffic]);

  return (
    <>
      <div ref={frame} class="chart" role="img" aria-label="Stacked bars; the list below has the totals" />
      <ul class="legend">
        {series.map(({ label, total, perMinute }, i) => (
          <li key={i} style={{ '--swatch': `var(--series-${i})` }}>
            <Name text={label} />{' '}
            <span class="quiet">
              {slot === null ? counted(total, 'fragment') : `${formatCount(perMinute[slot] ?? 0)} a minute`}
            </span>
          </li>
        ))}
        {slot !== null && <li class="quiet moment">{formatTime(from + slot * intervalMs)}</li>}
      </ul>
    </>
  );
}
