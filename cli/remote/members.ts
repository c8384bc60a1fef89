import type { Status } from '../../client/index.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { warn } from './output.ts';

/**
 * Makes a call on the node that gave the status, and through it on each of its peers, and adds up the counts. `node` is
 * undefined for the first. A peer that fails is named, and leaves the result not `whole`.
 */
export async function countOnEveryNode(
  { peers }: Status,
  call: (node: string | undefined) => Promise<number>,
): Promise<{ count: number; whole: boolean }> {
  const result = { count: await call(undefined), whole: true };
  const ask = async (name: string): Promise<void> => {
    try {
      const count = await call(name);
      result.count += count;
    } catch (error) {
      if (!(error instanceof DropmeshError)) throw error;
      warn(`not done on node ${name}: ${error.message}`);
      result.whole = false;
    }
  };
  await Promise.all(peers.map(({ name }) => ask(name)));
  return result;
}
