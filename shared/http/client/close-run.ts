import { DropmeshError, hasCode } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { type NewRunEntry, ndjsonType, RunInfo, type RunKey, toLines } from '../../protocol/runs.ts';
import { type Client, readJsonReply } from './client.ts';

export async function postRun(
  client: Client,
  url: string,
  query: RunKey & { copies?: number },
  entries: NewRunEntry[],
  signal?: AbortSignal,
): Promise<RunInfo> {
  const call = {
    query: { ...query },
    body: [toLines(entries)],
    type: ndjsonType,
    timeoutMs: limits.closeRunMs,
    signal,
  };
  const reply = await client.post(url, '/runs', call).catch((error) => {
    throw hasCode(error, 'not_found') ? new DropmeshError('older_release', `${url} knows no runs: upgrade it`) : error;
  });
  return readJsonReply(url, RunInfo, reply);
}
