import { createHash } from 'node:crypto';
import { Fatal } from './wait.ts';

/** A node's public routes, over any way of making a request. */
export class Api {
  constructor(url, { token, request = (path, init) => fetch(url + path, init) } = {}) {
    this.url = url;
    const auth = token ? { authorization: `Bearer ${token}` } : {};
    this.request = (path, init = {}) => request(path, { ...init, headers: { ...auth, ...init.headers } });
  }

  async #ok(path, init) {
    const response = await this.request(path, init);
    if (response.ok) return response;
    const message = `${path} gave ${response.status}: ${await response.text()}`;
    // A node answers 500 only to a fault in its own code.
    throw response.status === 500 ? new Fatal(message) : new Error(message);
  }

  async json(path, init) {
    return (await this.#ok(path, init)).json();
  }

  post(path, body, headers) {
    return this.request(path, { method: 'POST', body, headers });
  }

  delete(id) {
    return this.request(`/files/${id}`, { method: 'DELETE' });
  }

  purge(id) {
    return this.delete(`${id}?purge=true`);
  }

  taskTick() {
    return this.json('/task-tick', { method: 'POST' });
  }

  tick() {
    return this.json('/sync-tick', { method: 'POST' });
  }

  status() {
    return this.json('/status');
  }

  /** Every page of /files, newest first. A damaged copy is left out of the complete ones, so a wait sees its repair. */
  async files(query = {}) {
    const files = [];
    for (let cursor = ''; cursor !== null; ) {
      const page = await this.json(`/files?${new URLSearchParams({ limit: 1000, ...query, cursor })}`);
      files.push(...page.files.filter(({ state }) => state === (query.state ?? 'complete')));
      cursor = page.next;
    }
    return files;
  }

  async content(id) {
    return Buffer.from(await (await this.#ok(`/files/${id}/content`)).arrayBuffer());
  }

  async contentHash(id) {
    const hash = createHash('sha256');
    for await (const piece of (await this.#ok(`/files/${id}/content`)).body) hash.update(piece);
    return hash.digest('hex');
  }
}
