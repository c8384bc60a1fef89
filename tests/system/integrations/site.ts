import { randomUUID } from 'node:crypto';
import { webhookSecret } from '../../shared/events/support.ts';
import { dropFile } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { reservePort } from '../../support/ports.ts';
import { until } from '../../support/wait.ts';

/** Two nodes, a scheduler, a watcher and an indexer, all real processes, under a prefix of their own. Without `kafka`, a webhook joins them. */
export class Site {
  static async start(mongoUri, search, kafka?, { flags = [], env = {}, every = '300ms' } = {}) {
    const site = new Site();
    const [prefix, port] = [`site${randomUUID().slice(0, 8)}`, await reservePort()];
    const common = [
      '--topic-prefix',
      prefix,
      '--index-url',
      search.url,
      ...(kafka ? ['--kafka', kafka] : []),
      ...flags,
    ];
    const mesh = await Mesh.start([freshDatabase(mongoUri), freshDatabase(mongoUri)], {
      flags: [...common, ...(kafka ? [] : ['--webhook', `http://127.0.0.1:${port}/events`])],
      env: { DROPMESH_WEBHOOK_SECRET: webhookSecret, ...env },
    });
    Object.assign(site, {
      mesh,
      engine: search,
      prefix,
      common,
      node: mesh.nodes[0],
      folder: mesh.folder(),
      alias: `${prefix}-files`,
    });
    site.indexer = await site.addIndexer(port);
    mesh.run(['tick', '--nodes', mesh.urls, '--every', every]);
    site.watcher = mesh.watch(site.folder);
    return site;
  }

  async addIndexer(port?, release?) {
    const url = `http://127.0.0.1:${port ?? (await reservePort())}`;
    const indexer = this.mesh.run(
      ['indexer', '--nodes', this.mesh.urls, '--port', new URL(url).port, ...this.common],
      release,
    );
    await indexer.says(this.common.includes('--kafka') ? /reading/ : /listening/);
    return Object.assign(indexer, { url });
  }

  drop(filename, bytes) {
    dropFile(this.folder, filename, bytes);
  }

  /** How many entries the index has. This costs far less than a search. */
  async indexed() {
    return (await this.engine.call('GET', `/${this.alias}/_count`)).count;
  }

  /** Every page. */
  async search(q) {
    const files = [];
    for (let cursor = ''; cursor !== null; ) {
      const page = await this.node.json(`/search?${new URLSearchParams({ q, cursor, limit: 300 })}`);
      files.push(...page.files);
      cursor = page.next;
    }
    return files;
  }

  /** Waits until a search gives just these names, each once. */
  async finds(q, names) {
    const wanted = JSON.stringify(names.toSorted());
    let found = [];
    const check = async () => {
      if ((await this.indexed()) < names.length) return false;
      found = await this.search(q);
      return JSON.stringify(found.map(({ filename }) => filename).sort()) === wanted;
    };
    await until(`"${q}" finds ${names.length} files`, check, 120_000).catch((error) => {
      const logs = this.mesh.processes.map(({ output }) => output.slice(-1500)).join('\n');
      throw new Error(`${error.message}, and it finds ${found.length}:\n${logs}`, { cause: error.cause });
    });
    return found;
  }
}
