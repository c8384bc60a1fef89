import * as v from 'valibot';
import { limits } from '../../shared/base/limits.ts';
import { listNames } from '../../shared/files/names.ts';
import type { Caller } from '../../shared/http/server/access.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { Producer, sha256 } from '../../shared/protocol/file.ts';
import type { NamePosition } from '../../shared/protocol/names.ts';
import { type KeyScope, scopeOf } from '../../shared/protocol/scope.ts';
import { s3Error } from './errors.ts';

const aliasEnd = /--[\da-f]{12}$/;

/** A name that even the strictest client takes. */
function aliasOf(producer: string): string {
  const words = producer.toLowerCase().match(/[a-z\d]+/g) ?? ['producer'];
  return `${words.join('-').slice(0, 40)}--${sha256(producer).slice(0, 12)}`;
}

/** A producer's own name, if clients take that. One that looks like an alias could pass for another producer. */
export function bucketOf(producer: string): string {
  return /^[a-z\d][\w.-]{0,254}$/i.test(producer) && !aliasEnd.test(producer) ? producer : aliasOf(producer);
}

export function noSuchBucket(): Error {
  return s3Error('NoSuchBucket', 'no producer with files has this name');
}

export class Buckets {
  readonly #node: Uses<'database' | 'peers'>;
  /** What an alias stands for never changes. */
  readonly #byAlias = new Map<string, string>();

  constructor(node: Uses<'database' | 'peers'>) {
    this.#node = node;
  }

  /** Those with a file in the scope. */
  async producers(within: KeyScope): Promise<string[]> {
    const producers: string[] = [];
    let after: NamePosition | undefined;
    do {
      const page = await listNames(this.#node, await this.#node.database.open(), { within, after, limit: limits.page });
      producers.push(...page.rows.map(({ name }) => name));
      after = page.next;
    } while (after);
    return producers;
  }

  /** The producer that a bucket's name stands for. It may have no files. */
  async producerOf(caller: Caller, bucket: string): Promise<string> {
    const isAlias = aliasEnd.test(bucket);
    if (caller.producers) {
      const own = caller.producers.find((producer) => bucket === (isAlias ? aliasOf(producer) : producer));
      if (own) return own;
      throw s3Error('AccessDenied', "this bucket is outside the key's scope");
    }
    if (isAlias && !this.#byAlias.has(bucket))
      for (const producer of await this.producers({})) this.#byAlias.set(aliasOf(producer), producer);
    const producer = isAlias ? this.#byAlias.get(bucket) : bucket;
    if (!v.is(Producer, producer)) throw noSuchBucket();
    // Or a name outside the key's prefix would show that some producer has this alias.
    if (isAlias && caller.prefix) await this.checkExists(caller, producer);
    return producer;
  }

  /** A key has the buckets that it names, even before their first file. */
  async checkExists(caller: Caller, producer: string): Promise<void> {
    if (!caller.producers && (await this.producers({ ...scopeOf(caller), producers: [producer] })).length === 0)
      throw noSuchBucket();
  }
}
