import * as v from 'valibot';
import { limits, MiB } from '../../shared/base/limits.ts';
import { pause } from '../../shared/base/time.ts';
import { described, section, size } from '../../shared/base/values.ts';
import { defineTask, type TaskType } from '../../shared/tasks/task-type.ts';
import { selectionParams, walkFiles } from '../../shared/tasks/walk.ts';
import { checkStep, type Findings, type ScrubContext } from './check.ts';

const Params = section({
  ...selectionParams,
  bandwidth: described(v.optional(size(MiB), '20MiB'), 'The most that it reads in a second'),
});
type Params = v.InferOutput<typeof Params>;

/** Gives the wait that is due for so many bytes. The workers share it. */
function throttle({ bandwidth }: Params): (bytes: number) => number {
  let paidUntil = performance.now();
  return (bytes) => {
    // Time that the reading itself took counts, but an idle while is not saved up.
    paidUntil = Math.max(paidUntil, performance.now() - 1000) + (1000 * bytes) / bandwidth;
    return paidUntil - performance.now();
  };
}

export function scrubTask(node: ScrubContext): TaskType {
  return defineTask({
    name: 'scrub',
    description: 'Reads every stored byte, and repairs damage from the peers.',
    params: Params,
    scoped: true,
    defaults: { concurrency: limits.taskFilesAtOnce },
    timeoutMs: limits.fileStepMs,
    ...walkFiles<Params>(node, ({ producer, prefix }) => ({ producer, prefix, withRunLists: true })),
    async handle({ id }, { params, resume, signal, use }) {
      // One step of each worker is two seconds' worth, so that the waits stay short.
      const maxBytes = Math.min((2 * params.bandwidth) / limits.taskFilesAtOnce, limits.taskStepBytes);
      const { outcome, bytes } = await checkStep(node, id, (resume ?? {}) as Findings, maxBytes, signal);
      const waitMs = (await use(throttle))(Math.max(bytes, limits.scrubFileBytes));
      if (waitMs > 0) await pause(waitMs, signal);
      return outcome;
    },
  }) as TaskType;
}
