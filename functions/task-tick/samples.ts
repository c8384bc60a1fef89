import { allFinished } from '../../shared/base/arrays.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { channelsOf, type Destination, type EventContext, pushed } from '../../shared/events/channels.ts';
import { MessageType } from '../../shared/protocol/events.ts';
import { Lease } from '../../shared/store/lease.ts';
import { later, type Store } from '../../shared/store/store.ts';

async function sample(store: Store, target: string, destination: Destination): Promise<void> {
  // Never given up, so its length is the time between two samples.
  if (!(await Lease.take(store, `mesh/sample/${target}`, limits.channelSampleMs))) return;
  const startedAt = performance.now();
  const totals = await destination.measure(store).catch(messageOf);
  const at = later(store, performance.now() - startedAt);
  for (const _id of new Set(MessageType.options.map(destination.channelOf))) {
    const found = typeof totals === 'string' ? undefined : totals.get(_id);
    const update = {
      $set: { sampleError: typeof totals === 'string' ? totals : null },
      $push: { samples: pushed(found ? [{ ...found, at }] : []) },
    };
    await channelsOf(store).updateOne({ _id }, update, { upsert: true, ...store.lazily });
  }
}

/** Notes how far each topic and webhook has come, for rates and lags that any process of the node can show. */
export async function sampleChannels(node: EventContext, store: Store): Promise<void> {
  await allFinished([...node.destinations].map(([target, destination]) => sample(store, target, destination)));
}
