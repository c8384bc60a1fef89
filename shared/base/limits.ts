export const KiB = 1024;
export const MiB = 1024 * KiB;

/** Every bound in the product. docs/configuration.md lists those that a user can meet. */
export const limits = {
  // What a request may hold
  fragmentBytes: 8 * MiB,
  bodyBytes: 32 * MiB,
  batchHeaderBytes: 4 * MiB,
  batchFragments: 10_000,
  rpcBodyBytes: 4 * MiB,
  rpcValues: 200_000,
  jsonPunctuation: 20_000,
  filenameBytes: 4096,
  /** A name takes up to three times its bytes in a URL, and a cursor beside it has it again. */
  requestHeadBytes: 32 * KiB,
  producerBytes: 256,
  fileFragments: 100_000_000,
  copies: 99,
  peerUrls: 16,
  lockKeyBytes: 512,
  /** The latest request ids that a grant remembers. */
  lockRequests: 100,
  /** A key's producers and prefix as JSON, which has to fit a URL. */
  keyScopeBytes: 2000,
  /** The keys that a mesh can have, revoked ones included, and how long a line of keys that made each other can be. */
  keys: 10_000,
  keyDepth: 8,
  /** The files and empty folders of a run, and its list as lines of JSON. */
  runEntries: 250_000,
  runListBytes: 64 * MiB,
  runDepth: 16,
  taskRanges: 1024,
  taskConcurrency: 1024,
  taskQueue: 10_000,

  // What one node process takes on at once
  inFlightBytes: 128 * MiB,
  /** The part of inFlightBytes that producers cannot use, so that nodes forwarding to each other never deadlock. */
  peerReserveBytes: 48 * MiB,
  /** Bodies this small are never refused for lack of room: a flooded node still answers small requests. */
  unmeteredBodyBytes: 64 * KiB,
  /** Reused buffers, each with room for a usual pass and its header. */
  pooledBuffers: 6,
  pooledBufferBytes: 9 * MiB,
  /** The least garbage in the old space that is worth a full collection. */
  garbageBytes: 16 * MiB,
  connections: 2048,
  /** Downloads that may hold fragments in memory at one time. The others wait for their turn. */
  readTurns: 8,
  /** The files and folders of the archives that are being sent, whose lists are in memory. One may have `runEntries`. */
  archivedAtOnce: 500_000,
  /** Calls on their way that no caller waits for. */
  forgottenCalls: 256,
  /** While there are no more downloads than this, each fetches longer runs, and `runsAhead` of those at once. */
  roomyReads: 4,
  runsAhead: 3,

  // Steps of work
  passBytes: 8 * MiB,
  /** What a node reads or passes on in one step, unless a link has shown that it takes a whole pass. */
  batchBytes: 4 * MiB,
  /** POST /files cuts at this size on every node. Changing it would turn the repeat of an older upload into a 409. */
  wholeFileFragmentBytes: MiB,
  /** How long POST /files leaves its body unread while it waits for room. */
  roomWaitMs: 3000,
  /** What a tick first sends to a peer, or asks of it, before it knows the link's speed. */
  firstBatchBytes: MiB,
  /** The smallest request into which a body is split. */
  segmentBytes: 32 * KiB,
  /** A run of zeros of this length, at a multiple of it, is written as a hole. */
  holeBytes: 64 * KiB,
  /** The files with several hard links whose ctimes a watcher remembers. */
  linkedFiles: 10_000,
  passFiles: 500,
  reserveFileBytes: MiB,
  /** How long saving its state must have failed before a watcher sends files all the same. */
  unsavedWaitMs: 5000,
  passesInFlight: 4,
  /** Saved calls on their way to one node. */
  outboxCalls: 32,
  kafkaBatch: 500,
  kafkaPartitions: 6,
  /** A replay waits while one of its targets has this many messages in the outbox. */
  replayBacklog: 10_000,
  /** How many of a channel's latest messages, and of its samples, are kept. */
  channelHistory: 10,
  /** Files whose text an indexer fetches at once. Documents, and files over `smallTextBytes`, count apart. */
  indexedAtOnce: 64,
  largeIndexedAtOnce: 2,
  smallTextBytes: 256 * KiB,
  /** The largest --text-limit. An index takes at most 100 MB in a request. */
  indexedTextBytes: 16 * MiB,
  /** Entries in one request of a copy between indexes. Each may have that much text. */
  copiedEntries: 8,
  /** The largest PDF or office document whose text is read, and what the reading may take. */
  documentBytes: 128 * MiB,
  documentMs: 30_000,
  documentMemoryBytes: 1024 * MiB,
  searchPage: 100,
  /** The task ticks of one node that a scheduler lets overlap. */
  taskTicks: 64,
  /** Items that a range may finish beyond its oldest unfinished one, which its checkpoint has to remember. */
  taskLead: 10_000,
  taskItemTries: 3,
  /** A task fails once splitting or reading has failed this often in a row. */
  taskTroubles: 8,
  taskNotes: 100,
  /** The words under which a range counts its items. */
  taskOutcomes: 32,
  errorChars: 1000,
  /** Of a long file, between two chances to save how far a task has come. */
  taskStepBytes: 16 * MiB,
  /** A scrub or an export reads a file of up to this size again from its start, if its process has changed. */
  rereadBytes: 1024 * MiB,
  /** The workers of a scrub, and the large files that an export writes at once. */
  taskFilesAtOnce: 16,
  /** The workers of an export. Those that wait together share their queries and syncs. */
  exportedAtOnce: 128,
  /** Of an object that an export uploads in parts, unless it would then have too many. */
  bucketPartBytes: 16 * MiB,
  bucketParts: 10_000,
  bucketKeyBytes: 1024,
  /** What the smallest file counts for in the bandwidth of a scrub. */
  scrubFileBytes: 32 * KiB,
  readRunBytes: 2 * MiB,
  /** All that a download holds while it waits for its reader. */
  readPieceBytes: 64 * KiB,
  /** A run of more fragments than this is joined into one write. */
  readRunPieces: 4,
  /** Below this, handing a hash to another thread costs more than it saves. */
  parallelHashBytes: 512 * KiB,
  inlineBytes: 16 * KiB,
  /** Calls that one request has on their way to a folder or a bucket. */
  blobsAtOnce: 16,
  /** Other stores in a node's folder or bucket that its status names. */
  listedStores: 20,
  /** Of one insert command, which MongoDB refuses above 16 MiB. */
  insertBytes: 12 * MiB,
  page: 1000,
  cataloguePage: 500,
  filePage: 200,
  /** The records that a listing by name reads first, and again behind a large folder. */
  firstNames: 4,
  /** After so many requests by name with no such pause, a node reads so many names ahead, and trusts them so long. */
  namesInARow: 100,
  namesPauseMs: 250,
  namesAhead: 200,
  namesAheadMs: 1000,
  missingRanges: 1000,
  gapScan: 50_000,
  listedProblems: 100,
  statsRows: 10_000,
  /** The rows that one page of the audit looks at, and the most that it gives: each may have a long filename. */
  auditScan: 50_000,
  auditPage: 500,
  /** The different refusals that one process logs in an hour. The rest are only counted. */
  refusalKinds: 100,
  /** The records that one query of /usage sums, and the rows and the time after which its page ends. */
  usageStepFiles: 4000,
  usageRows: 5000,
  usagePageMs: 10_000,
  /** A count of the backlog, or of the files that are short of copies, stops here: a peer that is down can leave millions. */
  counted: 10_000,
  /** Any other gauge of /metrics stops after this many index keys, or documents. */
  scrapeKeys: 100_000,
  scrapeDocuments: 5000,
  /** Files that get, put and rm work on at once: those of one fragment, and larger ones. As many small ones share a read. */
  smallFilesAtOnce: 64,
  largeFilesAtOnce: 4,
  /** The longest part of a path that common file systems take. */
  pathPartBytes: 255,
  /** `status` reports less free space than this, which is where a node stops by default. */
  lowSpaceBytes: 1024 * MiB,

  // Time
  requestMs: 60_000,
  /** For closing a run, which checks each of its files. */
  closeRunMs: 10 * 60_000,
  /** How often `follow` asks for news, and the longest that it backs off. */
  followPollMs: 500,
  followBackoffMaxMs: 60_000,
  followCursorMs: 10 * 60_000,
  /** Under --retain, a stored version stands for an unchanged file only in this first part of its term. */
  unchangedShareOfTerm: 0.1,
  peerTimeoutMs: 3_600_000,
  /** How long a peer's other URLs are preferred to one that did not answer, and the old token to one that it refused. */
  avoidUrlMs: 30_000,
  lockLeaseMinMs: 100,
  lockLeaseMaxMs: 24 * 3_600_000,
  lockWaitMs: 10 * 60_000,
  /** The longest time between two tries of a request that waits for a lock. */
  lockPollMs: 200,
  /** For an answer that is worth no longer a wait, such as a count or a goodbye. */
  briefMs: 2000,
  /** A request for a restore, a proof or a key's changes starts no new step after this long. */
  stepsMs: 10_000,
  /** How long a process honours keys without asking its peers for revocations. */
  keysTrustMs: 5000,
  namedKeyMs: 250,
  /** From a sign-in to the console. */
  sessionMs: 12 * 3_600_000,
  /** How long the audit's rows of downloads and refusals gather for one write. */
  auditGatherMs: 50,
  /** Between two lines in the log about the same refusal. */
  refusalLogMs: 60_000,
  /** How long a download that waits for its reader may keep its turn from others. */
  readStallMs: 20,
  /** Messages that cannot be delivered, or files that a node lacks, are a problem after so long. */
  overdueMs: 60_000,
  probeEveryMs: 2000,
  probeMs: 5000,
  bodyIdleMs: 30_000,
  keepAliveMs: 75_000,
  heapCheckMs: 250,
  storeViewMs: 250,
  storeSelectMs: 2000,
  storeSilentMs: 5000,
  storeWriteMs: 20_000,
  /** For one call to a folder or a bucket, and for reading its stamp. */
  blobMs: 30_000,
  stampMs: 10_000,
  /** How long a stamp, or a disk's free space, is trusted once it was read. Each look at a bucket is a request that may be billed. */
  folderTrustMs: 1000,
  bucketTrustMs: 15_000,
  /** Bytes that no record names are collected only at this age, and a write that takes a sixth of it is given up. */
  orphanMs: 3_600_000,
  writeMs: 10 * 60_000,
  backoffMinMs: 100,
  backoffMaxMs: 10_000,
  /** Between the tries of a message that its target refused. */
  outboxBackoffMinMs: 1000,
  outboxBackoffMaxMs: 3_600_000,
  /** How long a holder leaves an event to the node that gave the receipt or took the deletion. */
  eventTakeoverMs: 5 * 60_000,
  /** Between the turns of two nodes, where each of them could emit an event. */
  eventTurnMs: 5000,
  channelSampleMs: 5000,
  webhookMs: 15_000,
  /** How old or how early a signed message may be. */
  signatureMs: 5 * 60_000,
  searchMs: 15_000,
  kafkaMs: 10_000,
  /** How long an indexer keeps trying a file that the answering nodes cannot read. */
  holderWaitMs: 2 * 60_000,
  /** A reindex sends files again after so long without a write to its index, and gives up after so many times. */
  reindexStallMs: 60_000,
  reindexStalls: 5,
  /** How far the second copy of a reindex reaches back before the first. */
  recopyMs: 15 * 60_000,
  /** How often a working range saves its checkpoint, and looks whether its task was changed. */
  taskCheckpointMs: 500,
  /** The span over which a task's rate is averaged. */
  taskRateMs: 2000,
  taskBackoffMinMs: 1000,
  taskBackoffMaxMs: 60_000,
  /** For one step of a file in a scrub, an export or an import. */
  fileStepMs: 3_600_000,
  /** How far back a reconcile dates its writes to Cassandra. It covers clocks that differ, and writes on their way. */
  backdateMs: 60_000,
  taskEveryMs: 3650 * 24 * 3_600_000,
  taskKeptMs: 90 * 24 * 3_600_000,
  /** The longest that setTimeout takes. */
  timerMs: 2 ** 31 - 1,
  shutdownMs: 8000,
  /** A node whose tick lease ended longer ago than this is taken to have no scheduler. */
  tickingMs: 30_000,
  /** The longest that a task tick waits for new work, and the least time in which such work gathers for the next. */
  tickWaitMs: 30_000,
  tickGatherMs: 100,
  /** The longest that ticks leave a peer's status unread. */
  peerStatusMs: 10_000,
  /** Differences this fresh are ordinary traffic, and no reason for the sweep to hurry. */
  freshMs: 10_000,
  /** How long a node that is busy storing may put off telling its peers what it holds. */
  newsWaitMs: 60_000,
  idleUploadMs: 10 * 60_000,
  reportEveryMs: 10_000,
  /** The default of --min-free. */
  minFreeBytes: 1024 * MiB,
  rememberedStarts: 100,
  reportStaleMs: 60_000,
  lockStaleMs: 6000,
  /** How long a file that another Windows program has open is waited for. */
  sharingMs: 10_000,
  /** How long a sender keeps to a smaller size of request, and a node keeps the segments of an unfinished body. */
  segmentSizeMs: 10 * 60_000,
  segmentsKeptMs: 6 * 3_600_000,
  /** How often `watch --once` tries a file, or waits for a changing one, before it gives that file up. */
  onceAttempts: 6,
  /** The default of --cold-after. */
  coldAfterMs: 90 * 24 * 3_600_000,
  /** The default of --trash, and the longest. */
  trashMs: 7 * 24 * 3_600_000,
  maxTrashMs: 3650 * 24 * 3_600_000,
  /** The default of --audit-retain. */
  auditRetainMs: 400 * 24 * 3_600_000,
  /** As on AWS: how far the date of a signed S3 request may be off, and how long a presigned URL may last. */
  signatureSkewMs: 15 * 60_000,
  presignedLifeMs: 7 * 24 * 3_600_000,
  keyLifeMs: 36_500 * 24 * 3_600_000,
  minRetainMs: 24 * 3_600_000,
  statsKeptMs: 90 * 24 * 3_600_000,
} as const;
