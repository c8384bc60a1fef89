import { randomUUID } from 'node:crypto';
import cassandra from 'cassandra-driver';

const [older, newer] = [new Date('2020-01-01T00:00:00.001Z'), new Date('2020-01-01T00:00:00.002Z')];

/** When the row and the document last changed, by what a reconcile has to do. */
export const cases = {
  'document created': [newer, undefined],
  'document updated': [newer, older],
  'row updated': [older, newer],
  equal: [newer, newer],
  'row created': [undefined, newer],
};

/** Makes a table of shop and an index of two shards, with records spread over the cases. Resolves with how each must end. */
export async function plantRecords(cql, search, name, count) {
  await cql.execute(`CREATE TABLE shop.${name} (id uuid PRIMARY KEY, timestamp timestamp, label text, amount int)`);
  await search.call('PUT', `/${name}`, { settings: { number_of_shards: 2, number_of_replicas: 0 } });
  const [rows, lines, expected] = [[], [], new Map()];
  for (let amount = 0; amount < count; amount++) {
    const id = randomUUID();
    const [rowAt, documentAt] = Object.values(cases)[amount % 5];
    const labelAt = (at) => (at === newer ? `record ${amount}` : 'stale');
    if (rowAt) rows.push([id, rowAt, labelAt(rowAt), amount]);
    if (documentAt) lines.push({ index: { _id: id } }, { timestamp: documentAt, label: labelAt(documentAt), amount });
    expected.set(id, JSON.stringify([newer, labelAt(newer), amount]));
  }
  const insert = `INSERT INTO shop.${name} (id, timestamp, label, amount) VALUES (?, ?, ?, ?)`;
  await cassandra.concurrent.executeConcurrent(cql, insert, rows);
  await search.call('POST', `/${name}/_bulk`, lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  return expected;
}

export function createShop(cql) {
  return cql.execute("CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}");
}

export function pairOf(database, search) {
  return { cassandra: { contactPoints: [database.address], keyspace: 'shop' }, index: { url: search.url } };
}
