import { useLayoutEffect, useRef, useState } from 'preact/hooks';

export interface DroppedFile {
  filename: string;
  /** Fails if the file, or the folder of this name, cannot be read. */
  open(): Promise<File>;
}

export function sourceOf(file: File): DroppedFile {
  return { filename: file.webkitRelativePath || file.name, open: () => Promise.resolve(file) };
}

async function childrenOf(folder: FileSystemDirectoryEntry): Promise<FileSystemEntry[]> {
  const reader = folder.createReader();
  const children: FileSystemEntry[] = [];
  for (;;) {
    // A reader gives a large folder in portions.
    const portion = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (portion.length === 0) return children;
    children.push(...portion);
  }
}

async function sourcesBelow(entry: FileSystemEntry): Promise<DroppedFile[]> {
  const filename = entry.fullPath.slice(1);
  if (entry.isFile) {
    return [
      { filename, open: () => new Promise((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject)) },
    ];
  }
  try {
    return (await Promise.all((await childrenOf(entry as FileSystemDirectoryEntry)).map(sourcesBelow))).flat();
  } catch (error) {
    return [{ filename, open: () => Promise.reject(error) }];
  }
}

/** The items must all be taken before the event ends. */
async function sourcesIn({ items }: DataTransfer): Promise<DroppedFile[]> {
  const found = [...items].map(async (item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    if (entry) return sourcesBelow(entry);
    return file ? [sourceOf(file)] : [];
  });
  return (await Promise.all(found)).flat();
}

/** Makes the whole page a target for files and folders. Returns whether some are being dragged over it. */
export function useDropped(onDrop: (sources: DroppedFile[]) => void): boolean {
  // The pointer enters the next element before it leaves the last.
  const [depth, setDepth] = useState(0);
  const latest = useRef(onDrop);
  latest.current = onDrop;
  useLayoutEffect(() => {
    const stop = new AbortController();
    const on = (type: 'dragenter' | 'dragleave' | 'drop', act: (data: DataTransfer) => void): void => {
      const listener = (event: DragEvent): void => {
        // Behind a dialog, the folder is not what the user is at.
        if (event.dataTransfer?.types.includes('Files') && !document.querySelector('dialog')) act(event.dataTransfer);
      };
      addEventListener(type, listener, { signal: stop.signal });
    };
    on('dragenter', () => setDepth((depth) => depth + 1));
    on('dragleave', () => setDepth((depth) => Math.max(depth - 1, 0)));
    on('drop', (data) => {
      setDepth(0);
      // Taken now: another folder may be on show by the time that a large one has been read.
      sourcesIn(data).then(latest.current);
    });
    return () => stop.abort();
  }, []);
  return depth > 0;
}
