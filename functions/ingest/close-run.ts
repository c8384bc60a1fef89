import * as v from 'valibot';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { TimeSlice } from '../../shared/base/time.ts';
import { check } from '../../shared/base/values.ts';
import { partStorer } from '../../shared/files/ingest.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import { checkSendable } from '../../shared/http/server/access.ts';
import type { RouteHandler } from '../../shared/http/server/app.ts';
import { withBody } from '../../shared/http/server/body.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { greetAll } from '../../shared/mesh/greet.ts';
import { type FileKey, fileId, sha256 } from '../../shared/protocol/file.ts';
import { parseJson } from '../../shared/protocol/json.ts';
import {
  type FileEntry,
  FolderEntry,
  foldersAbove,
  listNameOf,
  NewRunFile,
  type RunKey,
} from '../../shared/protocol/runs.ts';
import { checkRun, traceFiles } from '../../shared/runs/check.ts';
import { findRun, type Run, versionsOf } from '../../shared/runs/find.ts';
import { encodeList, pagesOfList } from '../../shared/runs/list.ts';
import { isAble } from '../../shared/store/peer-state.ts';
import { majorityOf, type Store } from '../../shared/store/store.ts';
import { Upload, type UploadContext } from './whole-file.ts';

type CloseContext = UploadContext & ReadContext & Uses<'database'>;

interface Contents {
  /** By path. */
  files: Map<string, FileEntry>;
  folders: Set<string>;
  /** The latest of the files' timestamps. */
  timestamp: number;
}

function checkCount({ files, folders }: Contents): void {
  if (files.size + folders.size > limits.runEntries)
    throw new DropmeshError('too_large', `a run can have at most ${limits.runEntries} files and empty folders`);
}

async function readContents(body: Buffer, { producer, name }: RunKey, signal: AbortSignal): Promise<Contents> {
  const contents: Contents = { files: new Map(), folders: new Set(), timestamp: 0 };
  const slice = new TimeSlice();
  for (let start = 0, end = 0, number = 1; start < body.length; start = end + 1, number++) {
    if (slice.isOver) await slice.yield(signal);
    end = body.indexOf('\n', start);
    if (end < 0) end = body.length;
    if (end - start > limits.unmeteredBodyBytes) throw new DropmeshError('too_large', `line ${number} is too long`);
    if (body.toString('utf8', start, end).trim() === '') continue;
    const line = parseJson(body.subarray(start, end), `line ${number}`);
    const entry = check(
      v.is(v.object({ folder: v.string() }), line) ? FolderEntry : NewRunFile,
      line,
      'bad_request',
      `line ${number}`,
    );
    if ('folder' in entry) contents.folders.add(entry.folder);
    else {
      const { timestamp, ...file } = entry;
      if (contents.files.has(file.path)) throw new DropmeshError('bad_request', `line ${number} repeats a path`);
      contents.files.set(file.path, { ...file, id: fileId({ producer, filename: `${name}/${file.path}`, timestamp }) });
      contents.timestamp = Math.max(contents.timestamp, timestamp);
    }
    checkCount(contents);
  }
  if (contents.files.size === 0) throw new DropmeshError('bad_request', 'a run needs a file');
  return contents;
}

/** Adds what the earlier version has, unless it is deleted or replaced. Resolves with the copies that it asked for. */
async function inherit(node: CloseContext, store: Store, earlier: Run, { files, folders }: Contents): Promise<number> {
  const isFolder = new Set([...files.keys(), ...folders].flatMap(foldersAbove).concat([...folders]));
  const isFree = (path: string): boolean => ![path, ...foldersAbove(path)].some((one) => files.has(one));
  let copies = 0;
  for await (const page of pagesOfList(node, store, earlier)) {
    copies = page.header?.copies ?? copies;
    for (const { file, ...entry } of await traceFiles(node, store, earlier, page.files)) {
      const given = files.get(entry.path);
      // A restored file is the same one, under another id.
      if (given ? given.id === file?.id : file?.state !== 'deleted' && isFree(entry.path) && !isFolder.has(entry.path))
        files.set(entry.path, { ...entry, ...given, id: entry.id });
    }
    for (const folder of page.folders.filter(isFree)) folders.add(folder);
  }
  return copies;
}

function listOf({ files, folders }: Contents, copies: number): Buffer {
  const filled = new Set([...files.keys(), ...folders].flatMap(foldersAbove));
  const clash = [...filled, ...folders].find((folder) => files.has(folder));
  if (clash) throw new DropmeshError('bad_request', `${clash} is both a file and a folder`);
  const empty = [...folders].filter((folder) => !filled.has(folder));
  return encodeList([...files.values()], empty, copies);
}

/** A node of an older release gets no list, so the copies must be found among the others. */
async function openForRuns(node: CloseContext, asked: number | 'majority'): Promise<{ store: Store; copies: number }> {
  let store = await node.database.open();
  if (store.peers.some(({ protocol }) => !protocol)) store = await greetAll(node).then(() => node.database.open());
  const copies = asked === 'majority' ? majorityOf(store) : asked;
  const older = store.peers.filter((peer) => peer.protocol && !isAble(peer, 'runs')).map(({ name }) => name);
  if (older.length === 0 || store.peers.length + 1 - older.length >= copies) return { store, copies };
  throw new DropmeshError('older_release', `a run needs ${copies} nodes that know runs: upgrade ${older.join(', ')}`);
}

/** POST /runs. The same lines give the same list on every node, so a request can be repeated anywhere. */
export function closeRunRoute(node: CloseContext): RouteHandler<'closeRun'> {
  const storerFor = partStorer(node);

  async function storeList(key: FileKey, list: Buffer, copies: number, closedAt: number): Promise<void> {
    const upload = new Upload(node, key, list.length, storerFor(list.length, { copies, needs: 'runs' }));
    try {
      await upload.write(list);
      await upload.finish(closedAt);
    } finally {
      await upload.close();
    }
  }

  return async ({ c, caller, query: { producer, name, copies: asked = 'majority' } }) => {
    checkSendable(caller, { producer, filename: `${name}/` });
    const contents = await withBody(c, node.budget, { maxBytes: limits.runListBytes, peer: false }, (body) =>
      readContents(body, { producer, name }, node.stopping),
    );
    const { store, copies } = await openForRuns(node, asked);
    const earlier: Run | undefined = (await versionsOf(node, store, { producer, name }).next()).value;
    const again = earlier && listOf(contents, await inherit(node, store, earlier, contents));
    const isRepeat = again && sha256(again) === earlier.sha256;
    if (isRepeat && earlier.holders >= copies) return checkRun(node, store, earlier);
    checkCount(contents);
    // A list that is only short of copies goes again under its own id.
    const [list, timestamp] = isRepeat
      ? [again, earlier.head.timestamp]
      : [listOf(contents, copies), Math.max(contents.timestamp, (earlier?.head.timestamp ?? -1) + 1)];
    for (const key = { producer, filename: listNameOf(name), timestamp }; ; key.timestamp++) {
      try {
        await storeList(key, list, copies, store.now.getTime());
      } catch (error) {
        // Another list has this id, as when two producers of one name close a folder at the same time.
        if (hasCode(error, 'conflict', 'deleted') && key.timestamp < timestamp + limits.taskItemTries) continue;
        throw error;
      }
      node.metrics.runs.inc();
      const now = await node.database.open();
      return checkRun(node, now, await findRun(node, now, fileId(key)));
    }
  };
}
