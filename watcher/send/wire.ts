import { allFinished } from '../../shared/base/arrays.ts';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import type { Call, Client } from '../../shared/http/client/client.ts';
import type { Part } from '../../shared/protocol/fragment.ts';
import { encodeHexEnvelope, hexRoute } from '../../shared/protocol/json-fragment.ts';
import type { Outcome } from '../../shared/protocol/reply.ts';
import type { WatcherState } from '../state/state.ts';

/** Brings one pass to one node. An outcome has a receipt only if that receipt is enough to release the source. */
export type Wire = (url: string, parts: Part[], call: Call) => Promise<Outcome[]>;

export function batchWire(client: Client, state: WatcherState, copies: number | undefined): Wire {
  return async (url, parts, call) => {
    const query = copies ? { copies } : { copies: 'majority', atLeast: state.majority };
    const reply = await client.postBatch(url, '/ingest', parts, { ...call, query }).catch((error) => {
      // A node says these of one file. For a whole batch they come from something else, such as a gateway.
      throw hasCode(error, 'conflict', 'deleted') ? new DropmeshError('bad_reply', error.message) : error;
    });
    if (!copies) state.majority = reply.copies;
    // The node has counted already. This is the last check before an original goes, so it is made twice.
    return reply.files.map(({ receipt, ...outcome }, i): Outcome => {
      if (!receipt) return outcome;
      const stores = new Set(receipt.stores.map(({ storeId }) => storeId)).size;
      if (stores >= (copies ?? state.majority) && receipt.sha256 === parts[i]?.manifest?.sha256)
        return { ...outcome, receipt };
      return { ...outcome, error: { code: 'short_of_copies', message: `${url} gave a receipt that is not enough` } };
    });
  };
}

/** A manifest is not sent. It follows the OK of every fragment, and those OKs are all the receipt there is. */
export function hexWire(client: Client): Wire {
  async function deliver(url: string, { id, head, fragments, manifest }: Part, call: Call): Promise<Outcome> {
    const posts = fragments.map(async ({ index, data }) => {
      const { body, checksum } = encodeHexEnvelope(head, index, data);
      const reply = await client.post(url, `${hexRoute}/${checksum}`, { ...call, body: [body], type: 'text/plain' });
      if (reply.toString().trim() !== 'OK') throw new DropmeshError('bad_reply', `${url} did not answer OK`);
    });
    try {
      await allFinished(posts);
    } catch (error) {
      if (error instanceof DropmeshError && hasCode(error, 'conflict', 'deleted'))
        return { id, state: 'receiving', error: error.body };
      throw error;
    }
    return manifest
      ? { id, state: 'complete', receipt: { sha256: manifest.sha256, stores: [] } }
      : { id, state: 'receiving' };
  }
  return (url, parts, call) => allFinished(parts.map((part) => deliver(url, part, call)));
}
