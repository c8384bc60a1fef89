import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Finding, Status } from '../api.ts';
import { linkTo } from '../files/filters.tsx';
import { counted, formatTime, legible } from '../format.ts';

interface Props {
  status: Status | undefined;
  error: string | undefined;
}

type Item = Pick<Finding, 'level' | 'message' | 'advice' | 'details' | 'files'> & Partial<Finding>;

const shownDetails = 3;

function outage(status: Status | undefined, error: string): Item {
  const stale = status ? ` What is below dates from ${formatTime(status.now)}.` : '';
  return {
    level: 'problem',
    message: `${status ? `Node ${status.name}` : 'This node'} is not answering`,
    advice: `Trying again; another node's console may work.${stale}`,
    details: [error],
  };
}

function FindingItem({ finding, here }: { finding: Item; here: string | undefined }): VNode {
  const { level, kind, node = here, message, advice = '', details, files } = finding;
  const state = kind === 'idle' ? 'receiving' : 'complete';
  return (
    <li class={level === 'problem' ? 'bad' : 'plain'}>
      <strong>{legible(message.replace(/^./, (first) => first.toUpperCase()))}</strong>{' '}
      <span>{legible(node === here ? advice : `From node ${node}. ${advice}`)}</span>
      {files?.slice(0, shownDetails).map(({ id, producer, filename }) => (
        <code key={id}>
          <a href={linkTo({ producer, filename, state })}>{legible(filename)}</a>
        </code>
      )) ?? details.slice(0, shownDetails).map((text, i) => <code key={i}>{legible(text)}</code>)}
    </li>
  );
}

/** The top of the page, and the tab's title: all is well, or what is not. */
export function Verdict({ status, error }: Props): VNode {
  const findings = error ? [outage(status, error)] : (status?.findings ?? []);
  const problems = findings.filter(({ level }) => level === 'problem').length;
  const tone = problems > 0 ? 'bad' : status ? 'good' : 'plain';
  const headline = { good: 'All is well', plain: 'Loading…', bad: counted(problems, 'problem') }[tone];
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
            <FindingItem key={i} finding={finding} here={status?.name} />
          ))}
        </ul>
      )}
    </section>
  );
}
