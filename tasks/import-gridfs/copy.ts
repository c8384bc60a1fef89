import type { NodeContext } from '../../node/context.ts';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { resumeHash } from '../../shared/base/resumable-hash.ts';
import { Pass, type PassState } from '../../shared/files/file-hash.ts';
import { failureOf, type StorePart, storeLast } from '../../shared/files/parts.ts';
import { fileId } from '../../shared/protocol/file.ts';
import { type Fragment, pack } from '../../shared/protocol/fragment.ts';
import { majorityOf } from '../../shared/store/store.ts';
import type { TaskOutcome } from '../../shared/tasks/task-type.ts';
import type { Bucket, Original } from './describe.ts';

/** The fragments before the pass's next one have their copies. */
export interface Copied {
  pass: PassState;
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

/** Stores one more pass of the file, cut as POST /files would cut it. The last step ends with a receipt. */
export async function copyStep(
  node: NodeContext,
  bucket: Bucket,
  original: Original,
  earlier: Copied | undefined,
  storePart: StorePart,
): Promise<TaskOutcome> {
  const { key, size, mtime, crowded } = original;
  const id = fileId(key);
  const store = await node.database.open();
  const stored = await store.files.findOne({ _id: id });
  if (stored?.state === 'deleted') return 'deleted';
  const isSafe = stored?.state === 'complete' && (stored.copies ?? 1) >= majorityOf(store);
  // Where versions crowd, only the bytes can tell which of them it is that the mesh has.
  if (!earlier && isSafe && stored.manifest?.size === size && !crowded) return 'unchanged';
  const known = earlier?.known ?? isSafe;

  const { hash: digest, resumed } = await resumeHash(earlier?.digest);
  const pass = await Pass.from(resumed ? earlier?.pass : undefined);
  const head = { ...key, total: Math.max(Math.ceil(size / fragmentBytes), 1), bare: false };
  const isWhole = size <= limits.batchBytes;
  const bytes = await download(bucket, original, pass.offset, Math.min(pass.offset + limits.batchBytes, size));
  const fragments: Fragment[] = [];
  for (let at = 0; pass.next <= head.total && (at < bytes.length || size === 0); at += fragmentBytes) {
    const plain = bytes.subarray(at, at + fragmentBytes);
    const fragment = pack(id, pass.next, plain);
    fragments.push(fragment);
    digest.update(fragment.checksum);
    pass.add(plain);
  }
  // A store keeps the first manifest that it sees, so this one waits until no fragment can be refused any more.
  if (!isWhole && fragments.length > 0) {
    const outcome = await storePart({ id, head, fragments });
    if (outcome.error) throw failureOf(outcome);
    return { resume: { pass: pass.save(), digest: digest.save(), known } satisfies Copied };
  }
  const manifest = { size, mtime, sha256: pass.sha256(), digest: digest.digest() };
  await storeLast(storePart, { id, head, fragments, manifest });
  return known ? 'unchanged' : 'imported';
}
