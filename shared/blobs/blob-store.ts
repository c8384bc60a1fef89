export interface NewBlob {
  key: string;
  /** Its bytes, in order. */
  pieces: Buffer[];
}

/** Some bytes of a blob. */
export interface BlobRange {
  key: string;
  offset: number;
  length: number;
}

/** Where one store keeps its large bytes. A blob is there whole or not at all. What cannot be told throws. */
export interface BlobStore {
  /** Resolves once the blobs would outlive a power cut. One that has the same key is replaced. */
  write(blobs: NewBlob[]): Promise<void>;
  /** What there is of each range: nothing of a blob that is missing. */
  read(ranges: BlobRange[]): Promise<Buffer[]>;
  /** Whether each range is there, without reading it. */
  has(ranges: BlobRange[]): Promise<boolean[]>;
  /** The keys that follow `after`, in order. Fewer than `limit` are the last. */
  list(after: string, limit: number): Promise<string[]>;
  remove(keys: string[]): Promise<void>;
}

/** A folder or a bucket. Each store has a subfolder in it, named by its storeId, and touches no other. */
export interface Place {
  /** How long a stamp that was read from it is trusted. */
  readonly trustMs: number;
  /** Makes the subfolder. No write does, so that none can land on the disk below a mount point that is empty. */
  create(storeId: string): Promise<void>;
  blobsOf(storeId: string): BlobStore;
  subfolders(): Promise<string[]>;
  /** Null where it cannot be known. */
  freeBytes(): Promise<number | null>;
  /** The same text on all nodes that use one bucket, once it has been called. */
  readonly bucket: string | null;
  close(): void;
}
