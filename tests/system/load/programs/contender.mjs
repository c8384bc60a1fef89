// Takes one lock again and again, and prints each grant. Given a number, it keeps that grant until it is killed.
import { DropmeshClient } from 'dropmesh';

const [url, owner, keepAt] = process.argv.slice(2);
const client = new DropmeshClient({ url });
for (let round = 1; ; round++) {
  const lock = await client.tryLock({ node: 'a', key: 'the-one', owner, waitMs: 60_000, leaseMs: 1000 });
  const keeps = round === Number(keepAt);
  console.log(JSON.stringify({ ...lock, keeps }));
  await new Promise((resolve) => setTimeout(resolve, keeps ? 600_000 : 5));
  console.log(JSON.stringify({ fence: lock.fence, leftAt: Date.now() }));
  await client.unlock(lock).catch((error) => error.code === 'not_holder' || Promise.reject(error));
  await new Promise((resolve) => setTimeout(resolve, 20));
}
