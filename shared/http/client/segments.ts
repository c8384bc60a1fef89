import { hash } from 'node:crypto';
import { sum } from '../../base/arrays.ts';
import { hasCode } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { segmentHeader } from '../../protocol/segments.ts';

export interface WholeAnswer {
  status: number;
  body: Buffer;
}

type Post = (body: Buffer[], headers?: Record<string, string>) => Promise<WholeAnswer>;

/** A node's own 413 is about the whole body, however that is split. */
export function isProxysLimit({ status, body }: WholeAnswer): boolean {
  return status === 413 && (!body.includes('"too_large"') || body.includes('the gateway'));
}

/** Learns how large a request the way to one URL takes, and splits the bodies that are larger. */
export class Segmenter {
  #limit = { bytes: Infinity, until: 0 };
  /** A request that had its connection cut, unless one as large has passed since. */
  #cut: { at: number; size: number } | undefined;

  get #bytes(): number {
    return this.#limit.until > performance.now() ? this.#limit.bytes : Infinity;
  }

  #shrink(bytes: number): boolean {
    if (bytes < limits.segmentBytes) return false;
    this.#limit = {
      bytes: Math.min(Math.floor(bytes), this.#bytes, limits.passBytes),
      until: performance.now() + limits.segmentSizeMs,
    };
    return true;
  }

  async send(body: Buffer[], post: Post): Promise<WholeAnswer> {
    const total = sum(body, ({ length }) => length);
    if (total <= limits.segmentBytes) return post(body);
    for (;;) {
      const size = Math.min(this.#bytes, total);
      const answer = await (size < total
        ? this.#inSegments(Buffer.concat(body), size, post)
        : this.#learn(size, post(body)));
      if (!answer) {
        this.#limit.until = 0;
        return post(body);
      }
      if (!isProxysLimit(answer) || !this.#shrink(size / 2)) return answer;
    }
  }

  /** A failure is the caller's to retry, and its next request is then smaller. */
  async #learn(size: number, request: Promise<WholeAnswer>): Promise<WholeAnswer> {
    const startedAt = performance.now();
    try {
      const answer = await request;
      if (this.#cut && size >= this.#cut.size) this.#cut = undefined;
      return answer;
    } catch (error) {
      // With a cause, it is the node that has fallen silent, and not the link that is slow.
      if (hasCode(error, 'timeout') && !(error as Error).cause) this.#shrink(size / 4);
      if (/EPIPE|ECONNRESET|hang up/.test(String(error))) {
        // Some proxies hang up before their 413 can be read. A node that dies does so only once.
        if (startedAt > (this.#cut?.at ?? Infinity)) this.#shrink(size / 4);
        this.#cut = { at: this.#cut?.at ?? performance.now(), size };
      }
      throw error;
    }
  }

  /** Undefined from a node of the first release, which takes the first segment for a broken body. */
  async #inSegments(whole: Buffer, size: number, post: Post): Promise<WholeAnswer | undefined> {
    const digest = hash('sha256', whole);
    for (let start = 0; ; start += size) {
      const request = post([whole.subarray(start, start + size)], {
        [segmentHeader]: `${digest} ${start} ${whole.length}`,
      });
      // The last one also waits for the node's work, so it says nothing of the link.
      if (start + size >= whole.length) return request;
      const answer = await this.#learn(size, request);
      if (answer.status !== 202) return start === 0 && answer.status === 400 ? undefined : answer;
    }
  }
}
