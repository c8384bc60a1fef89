import type { VNode } from 'preact';
import { get } from '../api.ts';
import { counted, formatSize, legible } from '../format.ts';
import { useLoad } from '../load.ts';
import { closeDialog, DialogButton } from '../parts/dialog.tsx';
import { Loaded, notify } from '../parts/notices.tsx';
import { urlOf } from '../request.ts';
import type { Params } from '../route.ts';

/** The node is asked first, since a browser shows no cause for a download that is refused. */
function Archive({ of }: { of: Params }): VNode {
  const summary = useLoad((signal) => get<'getArchive'>('archive', signal, { ...of, summary: true }, 0), of);
  const started = (): void => {
    closeDialog();
    notify({ text: 'The browser saves the ZIP file. A large one takes a while to start.' });
  };
  return (
    <Loaded of={summary}>
      {({ name, files, size, renamed }) => (
        <>
          <p>
            <code>{legible(name)}</code> has {counted(files, 'file')}, {formatSize(size)} in all
            {of.run ? '' : ': the newest version of each name'}.
          </p>
          {renamed > 0 && (
            <p class="notice warn">
              Windows or macOS cannot hold the names of {counted(renamed, 'file')}. RENAMED.txt says what they are
              called instead.
            </p>
          )}
          <div class="buttons">
            <a class="button" href={urlOf('archive', of)} download onClick={started}>
              Download the ZIP file
            </a>
          </div>
        </>
      )}
    </Loaded>
  );
}

export function ArchiveButton({
  of,
  label,
  children = 'Download',
}: {
  of: Params;
  label?: string;
  children?: string;
}): VNode {
  return (
    <DialogButton label={label} title="Download" content={<Archive of={of} />}>
      {children}
    </DialogButton>
  );
}
