import type { VNode } from 'preact';
import { type Deletion, deleteFile, type FileInfo, get, restoreFile } from '../api.ts';
import { counted, formatCount, formatSize, formatTime } from '../format.ts';
import { useLoad } from '../load.ts';
import { closeDialog } from '../parts/dialog.tsx';
import { Form } from '../parts/forms.tsx';
import { Loaded, notify } from '../parts/notices.tsx';
import { Facts } from '../parts/panel.tsx';
import { Name } from '../parts/text.tsx';

/** What tells a version from all others. */
export function VersionFacts({ file }: { file: FileInfo }): VNode {
  const { filename, producer, timestamp, size, id } = file;
  return (
    <Facts
      of={{
        Name: <Name text={filename} whole />,
        Producer: <Name text={producer} whole />,
        Version: formatTime(timestamp),
        Size: size !== null && formatSize(size),
        Id: <code>{id}</code>,
      }}
    />
  );
}

async function allVersions({ producer, filename }: FileInfo, signal: AbortSignal): Promise<FileInfo[]> {
  const all: FileInfo[] = [];
  for (let cursor: string | undefined; ; ) {
    const { files, next } = await get<'listVersions'>('versions', signal, { producer, filename, cursor, limit: 1000 });
    all.push(...files);
    if (!next) return all;
    cursor = next;
  }
}

function standingOf({ id }: FileInfo, versions: FileInfo[]): string {
  const [newer, all] = [versions.findIndex((version) => version.id === id), versions.length];
  if (newer < 0) return 'This is not among the stored versions of its name, which all stay.';
  if (all === 1) return 'This is the only version of its name.';
  const which = `This is version ${formatCount(all - newer)} of ${formatCount(all)}`;
  if (newer > 0) return `${which}${newer === all - 1 ? ', the oldest' : ''}. The others stay.`;
  return `${which}, the newest. The name will then stand for that of ${formatTime((versions[1] as FileInfo).timestamp)}.`;
}

async function remove(files: FileInfo[]): Promise<void> {
  const deletions: Deletion[] = [];
  // The newest last, so that the name never stands for an old version.
  for (const file of files.toReversed()) deletions.push(await deleteFile(file));
  closeDialog();
  const name = `${files.length > 1 ? `${counted(files.length, 'version')} of ` : ''}${files[0]?.filename}`;
  const restorable = deletions.every((deletion) => deletion.restorable);
  const caveat = deletions.every(({ confirmed }) => confirmed)
    ? ''
    : ' Most nodes have not heard yet; they will when they next sync.';
  const undo = async (): Promise<void> => {
    for (const file of files) await restoreFile(file);
    notify({ text: `Restored ${name}.` });
  };
  notify({
    text: `Deleted ${name}.${restorable ? '' : ' No trash keeps it.'}${caveat}`,
    undo: restorable ? undo : undefined,
  });
}

export function ConfirmDelete({ file }: { file: FileInfo }): VNode {
  const load = useLoad((signal) => allVersions(file, signal), file.id);
  return (
    <>
      <VersionFacts file={file} />
      <Loaded of={load}>
        {(versions) => (
          <Form
            onSubmit={(data) => remove(data.has('all') ? versions : [file])}
            buttons={
              <>
                <button type="submit" class="danger">
                  {versions.length > 1 ? 'Delete this version' : 'Delete it'}
                </button>
                {versions.length > 1 && file.storedAt && (
                  <button type="submit" name="all">
                    Delete all {formatCount(versions.length)} versions
                  </button>
                )}
              </>
            }
          >
            <p>{standingOf(file, versions)}</p>
            <p>The mesh may hold the only copies. This can be undone only while a node keeps the file in its trash.</p>
          </Form>
        )}
      </Loaded>
    </>
  );
}
