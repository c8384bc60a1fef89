import PQueue from 'p-queue';
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { FilesPage } from '../../shared/protocol/listings.ts';
import { deleteFile, type FileInfo, get, nextRows, restoreFile } from '../api.ts';
import { can, canDelete, useViewer } from '../context.ts';
import { counted, formatCount, formatSize, formatTime, legible } from '../format.ts';
import { useLoad } from '../load.ts';
import { closeDialog, DialogButton } from '../parts/dialog.tsx';
import { ProducerFilter, TextFilter } from '../parts/filters.tsx';
import { Form } from '../parts/forms.tsx';
import { Absent, ActionButton, Empty, Loaded, notify } from '../parts/notices.tsx';
import { type Column, Pages, Panel, pageSize, Table } from '../parts/panel.tsx';
import { Age, Name, Time } from '../parts/text.tsx';
import type { Query } from '../request.ts';
import { linkTo, type Params } from '../route.ts';
import { VersionFacts } from './delete.tsx';
import { sizeOf } from './file-cells.tsx';

function readTrash(signal: AbortSignal, query: Query): Promise<FilesPage> {
  return get<'listFiles'>('files', signal, { ...query, scope: 'mesh', state: 'deleted', restorable: true });
}

async function readAll(signal: AbortSignal, filter: Query): Promise<FileInfo[]> {
  const all = new Map<string, FileInfo>();
  for (let cursor: string | undefined; ; ) {
    const { files, next } = await readTrash(signal, { ...filter, cursor, limit: limits.page });
    for (const file of files) all.set(file.id, file);
    if (!next) return [...all.values()];
    cursor = next;
  }
}

function RestoreAll({ filter }: { filter: Query }): VNode {
  const all = useLoad((signal) => readAll(signal, filter), filter);
  const [done, setDone] = useState<number>();
  // A browser has only six connections to a host, and the page needs some too.
  const [queue] = useState(() => new PQueue({ concurrency: 4 }));
  const [closed] = useState(() => new AbortController());
  useEffect(() => () => closed.abort(), []);
  async function restore(files: FileInfo[]): Promise<void> {
    const failures: string[] = [];
    let restored = 0;
    const one = async (file: FileInfo): Promise<void> => {
      if (closed.signal.aborted) return;
      await restoreFile(file).then(
        () => restored++,
        (error) => failures.push(`${file.filename}: ${messageOf(error)}`),
      );
      setDone(restored + failures.length);
    };
    await queue.addAll(files.map((file) => () => one(file)));
    setDone(undefined);
    const text = `Restored ${restored < files.length ? `${formatCount(restored)} of ` : ''}${counted(files.length, 'file')}.`;
    if (failures.length > 0 && !closed.signal.aborted)
      throw new DropmeshError('incomplete', `${text} The first to fail was ${failures[0]}`);
    if (!closed.signal.aborted) closeDialog();
    notify({ text });
  }
  return (
    <Loaded of={all}>
      {(files) => (
        <Form
          onSubmit={() => restore(files)}
          buttons={<button type="submit">Restore {counted(files.length, 'file')}</button>}
        >
          <p>
            They have {formatSize(files.reduce((sum, { size }) => sum + (size ?? 0), 0))}. Each returns to its name, and
            to its place among that name's versions. Closing this stops it.
          </p>
          {done !== undefined && <progress max={files.length} value={done} aria-label="Files restored" />}
        </Form>
      )}
    </Loaded>
  );
}

function ConfirmPurge({ file }: { file: FileInfo }): VNode {
  const purge = async (): Promise<void> => {
    const { confirmed } = await deleteFile(file, true);
    closeDialog();
    notify({
      text: `Purged ${file.filename}.${confirmed ? '' : ' Some node has yet to hear of it, and keeps the bytes until then.'}`,
    });
  };
  return (
    <Form
      onSubmit={purge}
      buttons={
        <button type="submit" class="danger">
          Purge it
        </button>
      }
    >
      <VersionFacts file={file} />
      <p>Its bytes go from every node. Nobody can undo that.</p>
    </Form>
  );
}

function Actions({ file }: { file: FileInfo }): VNode {
  const name = legible(file.filename);
  const restore = (): Promise<void> => restoreFile(file).then(() => notify({ text: `Restored ${file.filename}.` }));
  return (
    <>
      <ActionButton label={`Restore ${name}`} onAct={restore}>
        Restore
      </ActionButton>
      {canDelete(useViewer().session) && (
        <DialogButton label={`Purge ${name}`} title="Remove it for good?" content={<ConfirmPurge file={file} />}>
          Purge
        </DialogButton>
      )}
    </>
  );
}

export function Trash({ params: { producer, filename, prefix, q, cursor } }: { params: Params }): VNode {
  const mayRestore = can(useViewer().session, 'delete');
  const filter = { producer, filename, prefix, q };
  const page = useLoad(
    (signal) =>
      nextRows(
        cursor,
        (cursor) => readTrash(signal, { ...filter, cursor, limit: pageSize }),
        ({ files }) => files.length,
      ),
    [filter, cursor],
    10_000,
  );
  const columns: (Column<FileInfo> | false)[] = [
    {
      title: 'Name',
      cell: ({ filename, timestamp }) => (
        <>
          <Name text={filename} whole />
          <p class="snippet">Version of {formatTime(timestamp)}</p>
        </>
      ),
    },
    { title: 'Producer', cell: ({ producer }) => <Name text={producer} /> },
    { title: 'Size', class: 'number', cell: sizeOf },
    {
      title: 'Deleted',
      cell: ({ deletedAt, deletedBy }) => [<Age key="" time={deletedAt} />, deletedBy && ` by ${deletedBy}`],
    },
    { title: 'Kept until', cell: ({ restorableUntil }) => restorableUntil && <Time time={restorableUntil} /> },
    mayRestore && { title: 'Actions', class: 'actions', cell: (file) => <Actions file={file} /> },
  ];
  const isFiltered = Object.values(filter).some(Boolean);
  const tools = (
    <>
      <TextFilter name="q" label="Name contains" />
      <ProducerFilter />
      {mayRestore && Boolean(page.value?.files.length) && (
        <DialogButton title="Restore" content={<RestoreAll filter={filter} />}>
          {isFiltered ? 'Restore all that match' : 'Restore all'}
        </DialogButton>
      )}
    </>
  );
  return (
    <Panel title="Trash" tools={tools}>
      {(filename || prefix) && (
        <p>
          Only <Name text={filename ?? `${prefix}…`} whole /> · <a href={linkTo('trash')}>Show all</a>
        </p>
      )}
      <Loaded of={page}>
        {({ files, next, silent }) => (
          <>
            <Absent silent={silent} />
            {files.length > 0 ? (
              <Table columns={columns} rows={files} keyOf={({ id }) => id} />
            ) : (
              <Empty>{isFiltered ? 'No file in the trash matches.' : 'The trash is empty.'}</Empty>
            )}
            {!mayRestore && files.length > 0 && <p class="quiet">To restore one, ask someone whose key can delete.</p>}
            <Pages next={next} />
          </>
        )}
      </Loaded>
    </Panel>
  );
}
