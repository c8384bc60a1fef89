import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { epochMs, integer } from '../base/values.ts';
import { AccessRecord } from './access-keys.ts';
import { Actor, AuditPart, AuditScan, Deleter } from './audit.ts';
import {
  ByteCount,
  FileHead,
  FileId,
  Filename,
  FileState,
  Index,
  Manifest,
  NodeName,
  Producer,
  Restored,
  Sha256,
  StoreId,
} from './file.ts';
import { Behind, FileInfo, Layout } from './listings.ts';
import { Roster } from './members-service.ts';
import { NameRow, NameSearch } from './names.ts';
import { HashState, ProofStep } from './proof.ts';
import { ErrorBody, Holder } from './reply.ts';
import { Delivery, RunName } from './runs.ts';
import { KeyScope } from './scope.ts';
import type { Service } from './service.ts';

function page<S extends v.GenericSchema>(item: S): v.GenericSchema<v.InferInput<S>[], v.InferOutput<S>[]> {
  return v.pipe(v.array(item), v.maxLength(limits.page));
}

/** A line of the catalogue: what stores must agree on, and none of their bookkeeping. */
export const Row = v.object({
  id: FileId,
  state: FileState,
  digest: v.nullable(Sha256),
  fresh: v.boolean(),
  /** Just completed, and the other store of the comparison is about to be told. */
  announcing: v.optional(v.boolean()),
  /** A letter for each of the `Marks` that the record has. Only stores that both know of those compare them. */
  marks: v.optional(v.string()),
});
export type Row = v.InferOutput<typeof Row>;

/** What the trash adds to a record. Each is set once, and spreads to every store. */
export const Marks = v.object({
  deletedBy: v.optional(Deleter),
  /** No store is to keep its bytes. */
  purged: v.optional(v.literal(true)),
  restoredAs: v.optional(FileId),
  restored: v.optional(Restored),
});
export type Marks = v.InferOutput<typeof Marks>;

/** All that one store tells another about a file. `digest` is set if the file is complete there. */
export const Entry = v.object({
  head: FileHead,
  state: FileState,
  digest: v.nullable(Sha256),
  /** This store has never had it whole. A damaged copy is `receiving` too. */
  unfinished: v.optional(v.literal(true)),
  manifest: v.optional(Manifest),
  marks: v.optional(Marks),
  /** Until when it is in this store's trash. */
  keptUntil: v.optional(epochMs),
});
export type Entry = v.InferOutput<typeof Entry>;

/** With a digest, only a store that completed the file with that digest may answer. */
export const Want = v.object({ id: FileId, digest: v.nullable(Sha256), first: Index, last: Index });
export type Want = v.InferOutput<typeof Want>;

export const Offer = v.object({
  id: FileId,
  /** Set if this store has ever completed the file. */
  digest: v.nullable(Sha256),
  /** Some of its fragments are in this store's backlog for the caller, and about to be sent. */
  owed: v.boolean(),
});
export type Offer = v.InferOutput<typeof Offer>;

export const Description = v.object({ head: FileHead, info: FileInfo, layout: v.nullable(Layout) });
export type Description = v.InferOutput<typeof Description>;

/** Which runs a store is asked for. It answers newest first, by the timestamp and then the id of their lists. */
export const RunSearch = v.object({
  id: v.optional(FileId),
  producer: v.optional(Producer),
  name: v.optional(RunName),
  prefix: v.optional(Filename),
  since: v.optional(epochMs),
  within: v.optional(KeyScope),
  before: v.optional(v.strictTuple([epochMs, FileId])),
  limit: integer(1, limits.filePage),
});
export type RunSearch = v.InferOutput<typeof RunSearch>;

/** What one store knows of a run. */
export const RunRow = v.object({
  ...Description.entries,
  /** How many files in its folder are deleted, restored and damaged. While these stay, the last check holds. */
  faults: v.array(ByteCount),
  deliveredTo: v.array(Delivery),
});
export type RunRow = v.InferOutput<typeof RunRow>;

/** The restored file. Unless it is `done`, it takes another call. */
const RestoreResult = v.object({ file: FileInfo, done: v.boolean() });
export type RestoreResult = v.InferOutput<typeof RestoreResult>;

/** Rises only if nodes must treat each other differently. What merely adds to the protocol is an ability. */
export const protocolVersion = 2;

/** The methods of this service that not every release has. */
export const abilities = ['states', 'verify', 'trash', 'keys', 'audit', 'prove', 'runs', 'names'] as const;
export type Ability = (typeof abilities)[number];

/** What a node says of itself, as the caller of a greeting and as the one that answers. */
const Introduction = v.object({
  ...Holder.entries,
  members: Roster,
  // The first release sends none of the following.
  protocol: v.optional(ByteCount, 1),
  abilities: v.optional(page(v.string()), []),
  /** It has no files so far, and will tell the other node of each that it gets. */
  empty: v.optional(v.boolean(), false),
  /** The store of the other node with which it has compared its whole catalogue. */
  sweptWith: v.optional(StoreId),
  /** It has completions or deletions that it has yet to tell the other node of. */
  untold: v.optional(v.boolean(), false),
  /** The digest of its keys and revocations. */
  keys: v.optional(Sha256),
});
export type Introduction = v.InferOutput<typeof Introduction>;
const Greeting = v.object({ ...Introduction.entries, needsMending: v.boolean() });
export type Greeting = v.InferOutput<typeof Greeting>;

const States = v.object({ storeId: StoreId, complete: page(FileId), deleted: page(FileId) });
export type States = v.InferOutput<typeof States>;

const Wanted = v.object({ wants: page(Want), maxBytes: v.optional(integer(0, limits.passBytes)) });

/** The last fragment that was looked at, if more of the wanted ones may follow. */
const Cut = v.nullable(v.object({ id: FileId, index: Index }));
export type Cut = v.InferOutput<typeof Cut>;

/** What nodes ask of each other, apart from storing. */
export const meshService = {
  name: 'mesh',
  right: 'full',
  methods: {
    /** The caller announces itself, unless it gives null. */
    greet: { input: v.nullable(Introduction), output: Greeting },
    describe: { input: v.object({ id: FileId }), output: v.nullable(Description) },
    /** Null if the rows after `after` and up to `through` have this digest; else those rows, up to a page. */
    compare: {
      input: v.object({
        node: v.optional(NodeName),
        after: v.string(),
        through: v.nullable(FileId),
        digest: Sha256,
        marks: v.optional(v.boolean()),
        /** The caller knows of runs, so their lists are among the rows. */
        runs: v.optional(v.boolean()),
      }),
      output: v.nullable(page(Row)),
    },
    /** Merges the caller's entries, and answers with this store's for `ids`. */
    exchange: {
      input: v.object({ node: NodeName, storeId: StoreId, ids: page(FileId), entries: page(Entry) }),
      output: v.object({
        storeId: StoreId,
        entries: page(Entry),
        changed: page(FileId),
        hasTrash: v.optional(v.literal(true)),
      }),
    },
    offers: { input: v.object({ node: NodeName, ids: page(FileId) }), output: page(Offer) },
    checksums: {
      input: v.object({ id: FileId, after: ByteCount }),
      output: page(v.object({ index: Index, checksum: Sha256 })),
    },
    /** A binary batch of the wanted fragments that are intact here, by id and index. */
    pull: { input: Wanted, output: v.object({ batch: v.instance(Uint8Array), cut: Cut }) },
    /** Reads and checks what `pull` would send, and only counts each file's intact fragments. */
    verify: { input: Wanted, output: v.object({ intact: page(v.tuple([FileId, ByteCount])), cut: Cut }) },
    /** Those of the files that this store holds whole, and those that it has deleted. */
    states: { input: v.object({ ids: page(FileId) }), output: States },
    /** Of these files' events: those that need nobody's care any more, and those that this node is still sending. */
    emitted: {
      input: v.object({ type: v.picklist(['index', 'unindex']), ids: page(FileId) }),
      output: v.object({ settled: page(FileId), sending: page(FileId) }),
    },
    /** Restores a file from this store's trash. With neither a result nor an error, it does not have the bytes. */
    restore: {
      input: v.object({ id: FileId, by: Actor }),
      output: v.object({ result: v.optional(RestoreResult), error: v.optional(ErrorBody) }),
    },
    /** Reads on in this store's own bytes of a file. */
    prove: { input: v.object({ id: FileId, resume: v.optional(HashState) }), output: ProofStep },
    /** Null if this store's keys and revocations have this digest; else their ids. */
    compareKeys: { input: v.object({ digest: Sha256 }), output: v.nullable(v.array(v.string())) },
    /** Keeps the caller's records, and answers with the wanted ones. */
    exchangeKeys: {
      input: v.object({ records: page(AccessRecord), wanted: page(v.string()) }),
      output: page(AccessRecord),
    },
    audit: { input: AuditScan, output: AuditPart },
    /** The newest stored version of each name that has one. With `timestamp`, that version alone. */
    newest: {
      input: v.object({ producer: Producer, filenames: page(Filename), timestamp: v.optional(epochMs) }),
      output: v.object({ versions: page(Description), retainMs: v.nullable(v.number()) }),
    },
    runs: { input: RunSearch, output: v.object({ storeId: StoreId, behind: v.nullable(Behind), rows: page(RunRow) }) },
    /** `behind` costs further queries, so it is there only if asked for. */
    names: {
      input: v.object({ ...NameSearch.entries, withBehind: v.boolean() }),
      output: v.object({ behind: v.optional(v.nullable(Behind)), rows: v.array(NameRow) }),
    },
    /** Has a node that no scheduler calls fetch what it lacks. */
    mend: { input: v.null(), output: v.object({ mended: ByteCount, more: v.boolean() }) },
  },
} satisfies Service;
