import { hasCode } from '../shared/base/errors.ts';
import { GroupCommit } from '../shared/base/group-commit.ts';
import { limits } from '../shared/base/limits.ts';
import { type Carrier, type ServiceClient, serviceClient } from '../shared/http/client/rpc.ts';
import { filesService } from '../shared/protocol/files-service.ts';

/** A request costs more than a small file does, so reads that wait at the same time share one. */
export class SmallFiles {
  readonly #service: ServiceClient<typeof filesService>;
  readonly #reads = new GroupCommit<string, (Uint8Array | null)[]>(limits.smallFilesAtOnce);
  #isServed = true;

  constructor(carrier: Carrier) {
    this.#service = serviceClient(filesService, carrier);
  }

  /** Without bytes, the file is to be fetched by itself. That also says what is wrong with it, if anything. */
  async read(id: string): Promise<Uint8Array | null | undefined> {
    const { result, position } = await this.#reads.join('', id, (ids) => this.#readAll(ids));
    return result[position];
  }

  async #readAll(ids: string[]): Promise<(Uint8Array | null)[]> {
    if (!this.#isServed) return [];
    return this.#service.read({ ids }).catch((error) => {
      if (hasCode(error, 'unreachable', 'timeout')) throw error;
      // The first release has no such call.
      if (hasCode(error, 'unknown_method', 'not_found')) this.#isServed = false;
      return [];
    });
  }
}
