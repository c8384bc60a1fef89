import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { type FileHashState, resumeHash } from '../../shared/files/file-hash.ts';
import { failureOf, type StorePart, storeLast } from '../../shared/files/ingest.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { Cutter, countFragments } from '../../shared/protocol/cutter.ts';
import { fileId } from '../../shared/protocol/file.ts';
import { type Fragment, pack } from '../../shared/protocol/fragment.ts';
import { readFile } from '../../shared/store/files.ts';
import { majorityOf } from '../../shared/store/store.ts';
import type { TaskOutcome } from '../../shared/tasks/task-type.ts';
import type { Bucket, Original } from './describe.ts';

/** The fragments that are hashed have their copies. */
export interface Copied {
  pass: FileHashState;
  digest: Uint8Array;
  /** Whether the file was here before. */
  known: boolean;
}

const fragmentBytes = limits.wholeFileFragmentBytes;

async function download({ contents }: Bucket, { _id }: Original, start: number, end: number): Promise<Buffer> {
  if (start === end) return Buffer.alloc(0);
  const chunks = await contents
    .openDownloadStream(_id, { start, end })
    .toArray()
    .catch((error) => {
      if (!/^MongoGridFS/.test(error.name)) throw error;
      throw new DropmeshError('incomplete', `it is damaged in GridFS: ${messageOf(error)}`);
    });
  const bytes = Buffer.concat(chunks);
  if (bytes.length !== end - start)
    throw new DropmeshError('incomplete', 'it is damaged in GridFS: its last chunks are missing');
  return bytes;
}

/** Stores one more batch of the file, cut as POST /files would cut it. The last step ends with a receipt. */
export async function copyStep(
  node: Uses<'database'>,
  bucket: Bucket,
  original: Original,
  earlier: Copied | undefined,
  storePart: StorePart,
): Promise<TaskOutcome> {
  const { key, size, mtime, crowded } = original;
  const id = fileId(key);
  const store = await node.database.open();
  const stored = await readFile(store, id);
  if (stored?.inMesh === 'deleted') return 'deleted';
  const isSafe = stored?.copy === 'intact' && stored.copies >= majorityOf(store);
  // Where versions crowd, only the bytes can tell which of them it is that the mesh has.
  if (!earlier && isSafe && stored.manifest?.size === size && !crowded) return 'unchanged';
  const known = earlier?.known ?? isSafe;

  const { hash: digest, resumed } = await resumeHash(earlier?.digest);
  const { hash: whole } = await resumeHash(earlier?.pass.hash);
  const head = { ...key, total: countFragments(size, fragmentBytes), bare: false };
  const cutter = new Cutter(head.total, { whole, digest });
  if (earlier && resumed) Object.assign(cutter, { next: earlier.pass.next, offset: earlier.pass.offset });
  const isWhole = size <= limits.batchBytes;
  const bytes = await download(bucket, original, cutter.offset, Math.min(cutter.offset + limits.batchBytes, size));
  const fragments: Fragment[] = [];
  for (let at = 0; cutter.next <= head.total && (at < bytes.length || size === 0); at += fragmentBytes) {
    const plain = bytes.subarray(at, at + fragmentBytes);
    fragments.push(pack(id, cutter.next, plain, cutter.add(plain)));
  }
  // A store keeps the first manifest that it sees, so this one waits until no fragment can be refused any more.
  if (!isWhole && fragments.length > 0) {
    const outcome = await storePart({ id, head, fragments });
    if (outcome.error) throw failureOf(outcome);
    const pass = { next: cutter.next, offset: cutter.offset, hash: whole.save() };
    return { resume: { pass, digest: digest.save(), known } satisfies Copied };
  }
  await storeLast(storePart, { id, head, fragments, manifest: cutter.finish(mtime) });
  return known ? 'unchanged' : 'imported';
}
