import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Finding, Status } from '../api.ts';
import { can, useViewer } from '../context.ts';
import { counted, formatCount, formatTime, legible, sentence } from '../format.ts';
import type { Load } from '../load.ts';
import { linkTo } from '../route.ts';
import { Remedy } from './remedy.tsx';

const shownDetails = 3;

function outage(status: Status | undefined, error: string): Finding {
  const stale = status ? ` What is below dates from ${formatTime(status.now)}.` : '';
  const node = status?.name ?? '';
  return {
    ...{ level: 'problem', kind: 'outage', subject: node, node },
    message: `${status ? `Node ${node}` : 'This node'} is not answering`,
    advice: `Trying again; another node's console may work.${stale}`,
    details: [error],
  };
}

function FindingItem({ finding, status }: { finding: Finding; status: Status | undefined }): VNode {
  const { level, node, message, advice = '', details, files } = finding;
  // Every other piece is a command.
  const pieces = legible(node === (status?.name ?? '') ? advice : `From node ${node}. ${advice}`).split('`');
  return (
    <li class={level === 'problem' ? 'bad' : 'plain'}>
      <div>
        <strong>{legible(sentence(message))}</strong>{' '}
        {pieces.map((piece, i) => (i % 2 === 1 ? <code key={i}>{piece}</code> : piece))}
        {files?.slice(0, shownDetails).map(({ id, producer, filename }) => (
          <code key={id} class="detail">
            <a href={linkTo('files', { producer, filename })}>{legible(filename)}</a>
          </code>
        )) ??
          details.slice(0, shownDetails).map((text, i) => (
            <code key={i} class="detail">
              {legible(text)}
            </code>
          ))}
        {details.length > shownDetails && <div>and {formatCount(details.length - shownDetails)} more</div>}
      </div>
      {status && <Remedy finding={finding} status={status} />}
    </li>
  );
}

interface Props {
  load: Load<Status | undefined>;
  /** The title of the page below. */
  page: string | undefined;
  /** Elsewhere it is one line, or it would push the page out of view. */
  isOpen: boolean;
}

/** The top of the page, and the tab's title: all is well, or the nodes' findings. */
export function Banner({ load: { value: status, error }, page, isOpen }: Props): VNode | null {
  const { session } = useViewer();
  const findings = error ? [outage(status, error)] : (status?.findings ?? []);
  const problems = findings.filter(({ level }) => level === 'problem');
  const notes = findings.length - problems.length;
  const tone = problems.length > 0 ? 'bad' : status ? 'good' : 'plain';
  const headline = { good: 'All is well', plain: 'Asking the node…', bad: counted(problems.length, 'problem') }[tone];
  const title = [tone === 'bad' && headline, page, status && `node ${status.name}`, 'dropmesh']
    .filter(Boolean)
    .join(' · ');
  useEffect(() => {
    document.title = title;
  }, [title]);
  if (!can(session, 'read')) return null;
  const head = (
    <>
      <strong aria-live="polite">{headline}</strong>
      {notes > 0 && ` · ${counted(notes, 'note')}`}
      {problems[0] && <span class="first"> · {legible(sentence(problems[0].message))}</span>}
    </>
  );
  return (
    <section class={`banner ${tone}`} aria-label="Summary" tabIndex={-1}>
      {findings.length === 0 ? (
        <p class="head">{head}</p>
      ) : (
        <details key={isOpen} open={isOpen}>
          <summary class="head">{head}</summary>
          <ul>
            {findings.map((finding, i) => {
              const { kind, subject } = finding;
              const twins = findings.slice(0, i).filter((other) => other.kind === kind && other.subject === subject);
              return <FindingItem key={`${kind} ${subject} ${twins.length}`} finding={finding} status={status} />;
            })}
          </ul>
        </details>
      )}
    </section>
  );
}
