import type { VNode } from 'preact';
import { useViewer } from '../context.ts';
import { FileList } from '../files/list.tsx';
import { Panel } from '../parts/panel.tsx';
import { linkTo, type Params } from '../route.ts';
import { Traffic } from '../traffic/traffic.tsx';
import { Nodes } from './nodes.tsx';
import { Producers } from './producers.tsx';

export function Overview({ params }: { params: Params }): VNode | null {
  const { status, stale } = useViewer();
  if (!status) return null;
  return (
    <>
      <div class="pair" data-stale={stale}>
        <Nodes status={status} stale={stale} />
        <Producers status={status} stale={stale} />
      </div>
      <Traffic now={status.now} params={params} />
      <Panel title="Latest files" tools={<a href={linkTo('files', { view: 'latest' })}>More</a>}>
        <FileList params={{}} only={5} />
      </Panel>
    </>
  );
}
