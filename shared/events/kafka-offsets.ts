import type { Admin } from '@platformatic/kafka';
import { sum } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Totals } from './destination.ts';

const [earliest, latest] = [-2n, -1n];

/** By topic and partition. */
async function offsetsAt(admin: Admin, topics: string[], timestamp: bigint): Promise<Map<string, Map<number, number>>> {
  const metadata = await admin.metadata({ topics, forceUpdate: true });
  const wanted = topics.map((name) => ({
    name,
    partitions: (metadata.topics.get(name)?.partitions ?? []).map((_, partitionIndex) => ({
      partitionIndex,
      timestamp,
    })),
  }));
  const found = await admin.listOffsets({ topics: wanted });
  return new Map(
    topics.map((topic) => {
      // Each broker answers for its own partitions.
      const partitions = found.filter(({ name }) => name === topic).flatMap(({ partitions }) => partitions);
      return [topic, new Map(partitions.map(({ partitionIndex, offset }) => [partitionIndex, Number(offset)]))];
    }),
  );
}

export async function measure(admin: Admin, topics: string[]): Promise<Map<string, Totals>> {
  const names = [...(await admin.listGroups()).keys()].slice(0, limits.page);
  const groups = names.length > 0 ? await admin.listConsumerGroupOffsets({ groups: names }) : [];
  const [starts, ends] = [await offsetsAt(admin, topics, earliest), await offsetsAt(admin, topics, latest)];
  return new Map(
    [...ends].map(([topic, partitions]) => {
      const produced = sum(partitions.values(), (offset) => offset);
      // A group that reads one of our topics may have yet to commit anything in another.
      const readers = groups.filter((group) => group.topics.some(({ name }) => topics.includes(name)));
      const consumers = readers.map(({ groupId: name, topics: read }) => {
        const commits = read.find(({ name }) => name === topic)?.partitions ?? [];
        const consumed = sum(partitions, ([partition, end]) => {
          const committed = Number(
            commits.find(({ partitionIndex }) => partitionIndex === partition)?.committedOffset ?? 0,
          );
          return Math.min(Math.max(committed, starts.get(topic)?.get(partition) ?? 0), end);
        });
        return { name, consumed, lag: produced - consumed };
      });
      return [topic, { produced, consumers }];
    }),
  );
}

/** The group's offsets that lie outside their partitions, each with that partition's start. */
export async function strayOffsets(
  admin: Admin,
  topics: string[],
  group: string,
): Promise<{ topic: string; partition: number; offset: bigint }[]> {
  const [commits] = await admin.listConsumerGroupOffsets({ groups: [group] });
  const [starts, ends] = [await offsetsAt(admin, topics, earliest), await offsetsAt(admin, topics, latest)];
  return (commits?.topics ?? []).flatMap(({ name: topic, partitions }) =>
    partitions.flatMap(({ partitionIndex: partition, committedOffset }) => {
      const [start, end] = [starts, ends].map((offsets) => offsets.get(topic)?.get(partition));
      if (start === undefined || end === undefined || committedOffset < 0) return [];
      return committedOffset < start || committedOffset > end ? [{ topic, partition, offset: BigInt(start) }] : [];
    }),
  );
}
