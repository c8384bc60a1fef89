import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { pause } from '../../shared/base/time.ts';
import { type Fault, reasonOf } from '../../shared/search/engine.ts';
import type { SearchIndex } from '../../shared/search/search-index.ts';
import type { Finishing } from './replay.ts';

export interface Switch {
  /** The engine's task that is copying, and the index that it copies. */
  copy?: { task: string; from: string; startedAt: number; last: boolean };
  copiedAt?: number;
}

interface CopyStatus {
  completed: boolean;
  error?: Fault;
  response?: { failures: { cause?: Fault; reason?: Fault }[] };
}

/** Adds what the new index lacks, or has in an older version. Resolves with the engine's task. */
async function startCopy({ engine }: SearchIndex, from: string, to: string, since: number): Promise<string> {
  await engine.request('POST', `/${from}/_refresh`);
  const source = { index: from, size: limits.copiedEntries, query: { range: { indexedAt: { gte: since } } } };
  const body = { conflicts: 'proceed', source, dest: { index: to, version_type: 'external' } };
  const query = { wait_for_completion: 'false', refresh: 'true' };
  return (await engine.request<{ task: string }>('POST', '/_reindex', { body, query })).task;
}

/** An engine that has restarted has forgotten the task. */
async function standingOf({ engine }: SearchIndex, task: string): Promise<'running' | 'done' | 'lost'> {
  const status = await engine.request<CopyStatus>('GET', `/_tasks/${task}`, {
    unless: ['resource_not_found_exception'],
  });
  if (!status) return 'lost';
  const [failure] = status.response?.failures ?? [];
  const fault = status.error ?? failure?.cause ?? failure?.reason;
  if (fault) throw new DropmeshError('incomplete', `the old index could not be copied: ${reasonOf(fault)}`);
  return status.completed ? 'done' : 'running';
}

/** The index that answers, and the one that is being replaced. */
interface Aliases {
  live: string | undefined;
  from: string | undefined;
}

function previousOf(name: string): string {
  return `${name}.previous`;
}

async function readAliases(search: SearchIndex, name: string): Promise<Aliases> {
  const live = await search.live();
  return { live, from: live === name ? await search.live(previousOf(name)) : live };
}

/**
 * One step of the change to a new index; null when it is over. Live events went to the old one meanwhile, so that is
 * copied, the alias moves, the old index is closed to writes, and what it took during the first copy is copied too.
 * The old one keeps a second alias until the end, so a try that starts afresh finds its place.
 */
export async function switchTo(finishing: Finishing, state: Switch): Promise<Switch | null> {
  const { search, name } = finishing;
  const before = await readAliases(search, name);
  if (state.copy && state.copy.from !== before.from) return {};
  return switchFrom(finishing, state, before).catch(async (error) => {
    // The old index may be deleted at any moment, and an indexer then makes another.
    const { live, from } = await readAliases(search, name);
    if (live === before.live && from === before.from) throw error;
    return {};
  });
}

async function switchFrom(
  { search, name, run: { signal } }: Finishing,
  state: Switch,
  { live, from }: Aliases,
): Promise<Switch | null> {
  const { engine, alias } = search;
  const previous = previousOf(name);
  const change = (...actions: object[]): Promise<unknown> => engine.request('POST', '/_aliases', { body: { actions } });
  const { copy, copiedAt } = state;
  if (copy) {
    const standing = await standingOf(search, copy.task);
    if (standing === 'running') return pause(limits.taskCheckpointMs, signal).then(() => state);
    if (standing === 'lost') return {};
    if (live === name && copy.last) return change({ remove: { index: from, alias: previous } }).then(() => null);
  }
  const takeOver = { add: { index: name, alias, is_write_index: true } };
  if (!from) {
    await engine.request('POST', `/${name}/_refresh`);
    return live ? null : change(takeOver).then(() => null);
  }
  if (copy && live !== name) {
    await change({ remove: { index: from, alias } }, { add: { index: from, alias: previous } }, takeOver);
    return { copiedAt: copy.startedAt };
  }
  const last = live === name;
  // This waits for the writes on their way. An indexer whose write it refuses tries again, and reaches the new index.
  if (last) await engine.request('PUT', `/${from}/_block/write`);
  const startedAt = Date.now();
  // An entry has the time of its indexer's clock, from before its write.
  const since = last && copiedAt ? copiedAt - limits.recopyMs : 0;
  return { copy: { task: await startCopy(search, from, name, since), from, startedAt, last } };
}
