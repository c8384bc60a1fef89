import { DropmeshClient } from '../../client/index.ts';

export const week = 7 * 86_400_000;

export function withTrash(nodes, options = {}) {
  return Promise.all(nodes.map((node) => node.configure({ trashMs: week, ...options })));
}

export function clientOf({ url }) {
  return new DropmeshClient({ url });
}

/** As if so much time had passed since the deletions. */
export function age({ db }, ms) {
  const earlier = (field) => [field, { $ifNull: [{ $subtract: [`$${field}`, ms] }, '$$REMOVE'] }];
  const $set = Object.fromEntries(['keptUntil', 'purgeAt', 'deletedAt'].map(earlier));
  return db.collection('files').updateMany({ state: 'deleted' }, [{ $set }]);
}

export async function ticks(nodes, rounds = 2) {
  for (let round = 0; round < rounds; round++) for (const node of nodes) await node.tick();
}
