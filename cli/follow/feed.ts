import type { DropmeshClient } from '../../client/index.ts';
import { hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { pagesOf } from '../../shared/base/paging.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import type { RunInfo } from '../../shared/protocol/runs.ts';
import { inScope } from '../../shared/protocol/scope.ts';

export interface Selection {
  producer?: string;
  prefix?: string;
}

/** What differs between following files and following runs. */
export interface Feed {
  /** One page of a store's log. */
  news(
    client: DropmeshClient,
    after: string | undefined,
    signal: AbortSignal,
  ): Promise<{ ids: string[]; next: string; more: boolean }>;
  /** All that the mesh had stored before this time. */
  earlier(client: DropmeshClient, time: number, signal: AbortSignal): AsyncGenerator<string>;
  /** As it is now. Undefined if no node that answers knows it. */
  look(client: DropmeshClient, id: string, signal: AbortSignal): Promise<FileInfo | RunInfo | undefined>;
}

function unlessUnknown<T>(answer: Promise<T>): Promise<T | undefined> {
  return answer.catch((error) => (hasCode(error, 'not_found') ? undefined : Promise.reject(error)));
}

function selects({ producer, prefix }: Selection, file: { producer: string; filename: string }): boolean {
  return inScope({ producers: producer ? [producer] : undefined, prefix }, file);
}

export function fileFeed(selection: Selection): Feed {
  return {
    async news(client, after, signal) {
      const { changes, next, more } = await client.changes({ after, limit: limits.page, signal });
      const fresh = changes.filter(
        ({ type, file }) => type === 'complete' && file.state !== 'deleted' && selects(selection, file),
      );
      return { ids: fresh.map(({ id }) => id), next, more: more ?? changes.length > 0 };
    },
    async *earlier(client, time, signal) {
      for await (const { id, storedAt, timestamp } of client.files({ ...selection, scope: 'mesh', signal }))
        if (Date.parse(storedAt ?? timestamp) < time) yield id;
    },
    look: (client, id, signal) => unlessUnknown(client.file(id, { signal })),
  };
}

export function runFeed(selection: Selection): Feed {
  return {
    async news(client, after, signal) {
      const { changes, next, more } = await client.runChanges({ after, limit: limits.page, signal });
      const fresh = changes.filter(({ producer, name }) => selects(selection, { producer, filename: `${name}/` }));
      return { ids: fresh.map(({ id }) => id), next, more: more ?? changes.length > 0 };
    },
    async *earlier(client, time, signal) {
      for (const state of [undefined, 'deleted'] as const)
        for await (const { runs } of pagesOf((cursor) =>
          client.runs({ ...selection, state, cursor, limit: limits.page, signal }),
        ))
          for (const { id, completedAt } of runs) if (completedAt && Date.parse(completedAt) < time) yield id;
    },
    look: (client, id, signal) => unlessUnknown(client.run(id, { signal })),
  };
}
