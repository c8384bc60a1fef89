import { get, type IncomingMessage } from 'node:http';
import { devNull } from 'node:os';
import { run } from './lab.ts';

/** The lightest client that Node has, on connections that are kept. */
export function download(url: string): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    get(url, (reply) =>
      reply.statusCode === 200 ? resolve(reply) : reject(new Error(`${url}: ${reply.statusCode}`)),
    ).on('error', reject);
  });
}

/** For a large file, where Node's client would be the limit. Resolves with how many bytes came. */
export async function curl(url: string): Promise<number> {
  return Number((await run('curl', ['-fsS', '--noproxy', '*', '-o', devNull, '-w', '%{size_download}', url])).stdout);
}
