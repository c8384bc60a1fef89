import { inScope, type KeyScope } from '../protocol/scope.ts';
import type { Finding, Status } from '../protocol/status.ts';
import type { FileFault } from './findings.ts';
import { aboutFiles } from './findings.ts';

// What a key with a scope is told: how the nodes are, and what concerns its own files.

/** A watcher's report speaks of a whole folder, so a key with a prefix gets none. */
function seesProducer({ producers, prefix }: KeyScope, name: string): boolean {
  return !prefix && (producers?.includes(name) ?? true);
}

/** For a status whose counts and lists of files are the scope's already. */
export function statusWithin(status: Status, scope: KeyScope): Status {
  return {
    ...status,
    scoped: true,
    ...{ backlog: 0, storedBytes: 0, places: [], leftInMongo: false, outbox: [], parked: [], troubledTasks: [] },
    peers: status.peers.map((peer) => ({ ...peer, backlog: 0 })),
    producers: status.producers.filter(({ name }) => seesProducer(scope, name)),
  };
}

const ofNodesAlone = ['peer', 'ticks', 'space', 'setup', 'unknown', 'blobs-away', 'blobs-lost'];

/** Of a peer's findings, which are about all of its files. */
export function findingsWithin(findings: Finding[], scope: KeyScope): Finding[] {
  return findings.flatMap((finding) => {
    const { kind, subject, node, files } = finding;
    if (ofNodesAlone.includes(kind) || (kind.startsWith('watcher-') && seesProducer(scope, subject))) return finding;
    const own = files?.filter((file) => inScope(scope, file)) ?? [];
    return own.length > 0 ? { ...finding, ...aboutFiles(kind as FileFault, node, own) } : [];
  });
}
