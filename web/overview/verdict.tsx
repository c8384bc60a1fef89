import type { VNode } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import type { Status } from '../api.ts';
import { counted, formatTime, legible } from '../format.ts';
import { type Finding, findingsOf } from './findings.ts';

interface Props {
  status: Status | undefined;
  error: string | undefined;
}

function outage(status: Status | undefined, error: string): Finding {
  const title = `${status ? `Node ${status.name}` : 'This node'} is not answering`;
  const stale = status ? ` What is below dates from ${formatTime(status.now)}.` : '';
  return {
    tone: 'bad',
    title,
    detail: `Trying again; another node's console may work.${stale}`,
    examples: [{ text: error }],
  };
}

/** Every new file is short of copies for a moment, so that counts only when two answers in a row show it. */
function useSettled(status: Status | undefined): Status | undefined {
  const wasShort = useRef(true);
  return useMemo(() => {
    if (!status) return undefined;
    const filesShortOfCopies = wasShort.current ? status.filesShortOfCopies : 0;
    wasShort.current = status.filesShortOfCopies > 0;
    return { ...status, filesShortOfCopies };
  }, [status]);
}

function FindingItem({ tone, title, detail, examples = [] }: Finding): VNode {
  return (
    <li class={tone}>
      <strong>{legible(title)}</strong> <span>{legible(detail)}</span>
      {examples.map(({ text, href }, i) => (
        <code key={i}>{href ? <a href={href}>{legible(text)}</a> : legible(text)}</code>
      ))}
    </li>
  );
}

/** The top of the page, and the tab's title: all is well, or what is not. */
export function Verdict({ status: latest, error }: Props): VNode {
  const status = useSettled(latest);
  const findings = error ? [outage(status, error)] : status ? findingsOf(status) : [];
  const tone = findings[0]?.tone ?? (status ? 'good' : 'plain');
  const problems = counted(findings.length, tone === 'bad' ? 'problem' : 'warning');
  const headline = { good: 'All is well', plain: 'Loading…', warn: problems, bad: problems }[tone];
  const title = [headline, status && `node ${status.name}`, 'dropmesh'].filter(Boolean).join(' · ');
  useEffect(() => {
    document.title = title;
  }, [title]);
  return (
    <section class={`verdict ${tone}`} aria-label="Summary">
      <h2 aria-live="polite">{headline}</h2>
      {findings.length > 0 && (
        <ul>
          {findings.map((finding, i) => (
            <FindingItem key={i} {...finding} />
          ))}
        </ul>
      )}
    </section>
  );
}
