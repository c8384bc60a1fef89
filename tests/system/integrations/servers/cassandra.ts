import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import cassandra from 'cassandra-driver';
import { tempFolder } from '../../../support/files.ts';
import { installCassandra } from '../../../support/install.ts';
import { reservePort } from '../../../support/ports.ts';
import { frugalJava, makeKeystore, Server } from '../../../support/server.ts';

const opened = [
  ...[
    'java.io',
    'java.lang',
    'java.lang.module',
    'java.lang.reflect',
    'java.math',
    'java.net',
    'java.nio',
    'java.util',
  ],
  ...['java.util.concurrent', 'java.util.concurrent.atomic', 'sun.nio.ch'],
  ...['loader', 'math', 'misc', 'module', 'ref', 'reflect', 'util.jar'].map((name) => `jdk.internal.${name}`),
].map((name) => `java.base/${name}`);
opened.push('java.rmi/sun.rmi.registry', 'java.rmi/sun.rmi.server', 'java.sql/java.sql');
opened.push('java.management.rmi/com.sun.jmx.remote.internal.rmi', 'jdk.management/com.sun.management.internal');

/** Writes the settings into the folder, and gives Java's arguments. */
export function prepareCassandra(jars, folder, host, port, settings) {
  const seeds = [{ seeds: `${host}:${port + 1}` }];
  const config = {
    cluster_name: 'test',
    num_tokens: 1,
    partitioner: 'org.apache.cassandra.dht.Murmur3Partitioner',
    endpoint_snitch: 'SimpleSnitch',
    seed_provider: [{ class_name: 'org.apache.cassandra.locator.SimpleSeedProvider', parameters: seeds }],
    listen_address: host,
    rpc_address: host,
    native_transport_port: port,
    storage_port: port + 1,
    commitlog_sync: 'periodic',
    commitlog_sync_period: '10s',
    auto_snapshot: false,
    write_request_timeout: '10s',
    read_request_timeout: '10s',
    ...settings,
  };
  // JSON is YAML.
  writeFileSync(join(folder, 'cassandra.yaml'), JSON.stringify(config));
  writeFileSync(
    join(folder, 'logback.xml'),
    '<configuration><appender name="out" class="ch.qos.logback.core.ConsoleAppender"><encoder><pattern>%m%n</pattern></encoder></appender><root level="WARN"><appender-ref ref="out"/></root></configuration>',
  );
  return [
    ...[...frugalJava, '-Xms1g', '-Xmx1g', '-Djdk.attach.allowAttachSelf=true'],
    `-javaagent:${join(
      jars,
      readdirSync(jars).find((name) => name.startsWith('jamm-')),
    )}`,
    ...opened.map((name) => `--add-opens=${name}=ALL-UNNAMED`),
    ...[`-Dcassandra.config=file://${folder}/cassandra.yaml`, `-Dlogback.configurationFile=${folder}/logback.xml`],
    ...[`-Dcassandra.storagedir=${folder}`, '-Dcassandra-foreground=yes'],
    ...['-Dcassandra.skip_wait_for_gossip_to_settle=0', '-Dcassandra.ring_delay_ms=0'],
    ...['-cp', `${jars}/*`, 'org.apache.cassandra.service.CassandraDaemon'],
  ];
}

/** It also speaks TLS, with a certificate `ca` for the name localhost alone. */
export class Cassandra extends Server {
  static async start() {
    const [jars, folder, port] = [await installCassandra(), tempFolder(), await reservePort(2)];
    const { ca, keystore } = await makeKeystore(folder, 'DNS:localhost');
    const tls = { enabled: true, optional: true, keystore, keystore_password: 'secret', store_type: 'PKCS12' };
    const args = prepareCassandra(jars, folder, '127.0.0.1', port, { client_encryption_options: tls });
    const server = new Cassandra('java', args, { cwd: folder });
    return Object.assign(server, { folder, ca, address: `127.0.0.1:${port}` })
      .start()
      .ready();
  }

  client() {
    const options = {
      localDataCenter: 'datacenter1',
      monitorReporting: { enabled: false },
      isMetadataSyncEnabled: false,
    };
    return new cassandra.Client({ contactPoints: [this.address], ...options });
  }

  async answers() {
    const client = this.client();
    return client.execute('SELECT key FROM system.local').finally(() => client.shutdown());
  }
}
