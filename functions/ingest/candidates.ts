import { limits } from '../../shared/base/limits.ts';
import { askRecent } from '../../shared/mesh/ask.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { countFragments } from '../../shared/protocol/cutter.ts';
import { Digest, sha256 } from '../../shared/protocol/file.ts';
import type { Description } from '../../shared/protocol/mesh-service.ts';
import type { Candidate, LocalFile } from '../../shared/protocol/uploads-service.ts';
import { descriptionOf, type FileRecord } from '../../shared/store/files.ts';
import { listChecksums } from '../../shared/store/read-fragments.ts';
import { readNewest } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';

// A key may be allowed to send and not to read, so a candidate has no hash that its sender could not work out itself.

function ofStored({ head, info, layout }: Description, { size, mtime }: LocalFile): Candidate | null {
  const fragmentBytes = head.total === 1 ? Math.max(size, 1) : layout?.stride;
  if (!fragmentBytes || layout?.size !== size || Date.parse(info.mtime ?? '') !== mtime) return null;
  const file = { ...info, sha256: null };
  return { timestamp: head.timestamp, fragmentBytes, present: head.total, proof: sha256(layout.digest), file };
}

async function ofUnfinished(
  store: Store,
  { id, timestamp, total, bare }: FileRecord,
  size: number,
): Promise<Candidate | null> {
  const fragmentBytes = limits.wholeFileFragmentBytes;
  if (bare || total !== countFragments(size, fragmentBytes)) return null;
  const digest = new Digest();
  const deadline = performance.now() + limits.stepsMs;
  let present = 0;
  for (let more = true; more && performance.now() < deadline; ) {
    const from = present;
    for (const { index, checksum } of await listChecksums(store, id, from)) {
      if (index !== present + 1) break;
      digest.update(checksum);
      present++;
    }
    more = present === from + limits.page;
  }
  return present > 0 ? { timestamp, fragmentBytes, present, proof: sha256(digest.digest()) } : null;
}

/** What a sender may go on with, in place of storing each of its files anew. */
export async function findCandidates(
  node: Uses<'database' | 'peers'> & { retainMs?: number },
  { producer, timestamp, files }: { producer: string; timestamp?: number; files: LocalFile[] },
): Promise<(Candidate | null)[]> {
  const store = await node.database.open();
  const names = { producer, timestamp, filenames: files.map(({ filename }) => filename) };
  const [own, { found }] = await Promise.all([
    readNewest(store, names),
    askRecent(node, store, 'runs', ({ mesh }) => mesh.newest(names)),
  ]);
  const timeOf = ({ info }: Description): number => Date.parse(info.timestamp);
  const versions = [
    ...found.flatMap(({ versions }) => versions),
    ...own.stored.flatMap((file) => descriptionOf(file) ?? []),
  ];
  // The sender may remove its file next, so a version that --retain is soon to delete will not do.
  const termMs = Math.min(...[node, ...found].map(({ retainMs }) => retainMs ?? Infinity));
  const isFresh = ({ info }: Description): boolean =>
    store.now.getTime() - Date.parse(info.storedAt ?? info.timestamp) < termMs * limits.unchangedShareOfTerm;
  const newest = new Map(versions.sort((a, b) => timeOf(a) - timeOf(b)).map((one) => [one.head.filename, one]));
  const candidates: (Candidate | null)[] = [];
  for (const file of files) {
    const stored = newest.get(file.filename);
    const upload = own.unfinished.find(({ filename }) => filename === file.filename);
    const same = stored && isFresh(stored) ? ofStored(stored, file) : null;
    const mayGoOn = upload && upload.versionTime > (stored ? timeOf(stored) : -1);
    candidates.push(same ?? (mayGoOn ? await ofUnfinished(store, upload, file.size) : null));
  }
  return candidates;
}
