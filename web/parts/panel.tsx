import type { ComponentChildren, VNode } from 'preact';

interface Props {
  id: string;
  title: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Panel({ id, title, tools, children }: Props): VNode {
  return (
    <section id={id} class="panel" aria-label={title} tabIndex={-1}>
      <div class="bar">
        <h2>{title}</h2>
        {tools}
      </div>
      {children}
    </section>
  );
}
