import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../../support/files.ts';
import { installOpenSearch } from '../../../support/install.ts';
import { reservePort } from '../../../support/ports.ts';
import { frugalJava, Server } from '../../../support/server.ts';

const nobody = 65534;

export class OpenSearch extends Server {
  static async start() {
    const [prefix, folder, port] = [await installOpenSearch(), tempFolder(), await reservePort(2)];
    const home = join(prefix, 'libexec/opensearch');
    const config = join(folder, 'config');
    cpSync(join(home, 'config'), config, { recursive: true, dereference: true });
    mkdirSync(join(folder, 'logs'));
    writeFileSync(
      join(config, 'jvm.options'),
      [
        ...frugalJava,
        '-Xms768m',
        '-Xmx768m',
        `-Djava.io.tmpdir=${folder}`,
        `-javaagent:${home}/agent/opensearch-agent.jar`,
      ].join('\n'),
    );
    const settings = {
      'discovery.type': 'single-node',
      'network.host': '127.0.0.1',
      'http.port': port,
      'transport.port': port + 1,
      'path.data': join(folder, 'data'),
      'path.logs': join(folder, 'logs'),
      'cluster.routing.allocation.disk.threshold_enabled': false,
    };
    // It refuses to run as root.
    const user = process.getuid() === 0 ? { uid: nobody, gid: nobody } : {};
    if (user.uid) execFileSync('chown', ['-R', `${nobody}:${nobody}`, folder]);
    const env = {
      OPENSEARCH_JAVA_HOME: join(prefix, 'lib/jvm'),
      OPENSEARCH_PATH_CONF: config,
      OPENSEARCH_TMPDIR: folder,
      HOME: folder,
    };
    const args = Object.entries(settings).map(([name, value]) => `-E${name}=${value}`);
    const server = new OpenSearch(join(home, 'bin/opensearch'), args, { env, cwd: folder, ...user });
    return Object.assign(server, { folder, url: `http://127.0.0.1:${port}` })
      .start()
      .ready();
  }

  /** An object is sent as JSON, and text as it is. */
  async call(method, path, body?) {
    const text = typeof body === 'object' ? JSON.stringify(body) : body;
    const response = await fetch(this.url + path, {
      method,
      body: text,
      headers: { 'content-type': 'application/json' },
    });
    const reply = await response.json();
    if (reply.error || reply.errors) throw new Error(`${method} ${path}: ${JSON.stringify(reply).slice(0, 2000)}`);
    return reply;
  }

  async answers() {
    return !(await this.call('GET', '/_cluster/health?wait_for_status=yellow&timeout=1s')).timed_out;
  }
}
