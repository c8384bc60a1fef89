import { type Collection, type Document, MongoServerError } from 'mongodb';
import { limits } from './limits.ts';

const duplicateKey = 11000;

/** Enough for all fields of a record beside its `data` or `body`, a file's longest name too. */
const recordBytes = 2 * limits.filenameBytes;

/** Where each insert command starts and ends. */
function* spansOf(docs: Document[]): Generator<[number, number]> {
  let [start, bytes] = [0, 0];
  for (const [i, { body, data = body }] of docs.entries()) {
    const size = recordBytes + (data?.length ?? 0);
    if (bytes + size > limits.insertBytes) {
      yield [start, i];
      [start, bytes] = [i, 0];
    }
    bytes += size;
  }
  if (start < docs.length) yield [start, docs.length];
}

/**
 * Inserts what is new, and returns the positions of the rest. MongoDB waits for the journal in both cases.
 * It is a plain command because insertMany copies every byte twice more.
 */
export async function insertNew<T extends { _id: string | number }>(
  collection: Collection<T>,
  docs: T[],
): Promise<Set<number>> {
  const { w, journal: j, wtimeoutMS: wtimeout } = collection.writeConcern ?? {};
  const taken = new Set<number>();
  for (const [start, end] of spansOf(docs)) {
    const documents = docs.slice(start, end);
    const command = { insert: collection.collectionName, documents, ordered: false, writeConcern: { w, j, wtimeout } };
    // The driver throws on a writeConcernError.
    const { n, writeErrors = [] } = await collection.db.command(command, { ignoreUndefined: true });
    for (const failure of writeErrors) {
      if (failure.code !== duplicateKey) throw new MongoServerError(failure);
      taken.add(start + failure.index);
    }
    if (n + writeErrors.length !== documents.length) throw new MongoServerError({ message: 'an insert was cut short' });
  }
  return taken;
}
