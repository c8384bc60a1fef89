import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { tempFolder } from '../../../support/files.ts';
import { installKafka } from '../../../support/install.ts';
import { reservePort } from '../../../support/ports.ts';
import { frugalJava, makeKeystore, Server } from '../../../support/server.ts';

const run = promisify(execFile);

/** One broker that is its own controller. `address` is open; `guarded` wants TLS, and SASL as `mesh` with `secret`. */
export class Kafka extends Server {
  static async start() {
    const [jars, folder, port] = [await installKafka(), tempFolder(), await reservePort(3)];
    const [address, guarded, controller] = [0, 1, 2].map((i) => `127.0.0.1:${port + i}`);
    const { ca, keystore } = await makeKeystore(folder, 'IP:127.0.0.1');
    const properties = join(folder, 'server.properties');
    const settings = {
      'process.roles': 'broker,controller',
      'node.id': 1,
      'log.dirs': join(folder, 'data'),
      listeners: `OPEN://${address},GUARDED://${guarded},CONTROLLER://${controller}`,
      'listener.security.protocol.map': 'OPEN:PLAINTEXT,GUARDED:SASL_SSL,CONTROLLER:PLAINTEXT',
      'inter.broker.listener.name': 'OPEN',
      'controller.listener.names': 'CONTROLLER',
      'controller.quorum.bootstrap.servers': controller,
      'sasl.enabled.mechanisms': 'SCRAM-SHA-512',
      'listener.name.guarded.scram-sha-512.sasl.jaas.config':
        'org.apache.kafka.common.security.scram.ScramLoginModule required;',
      'ssl.keystore.type': 'PKCS12',
      'ssl.keystore.location': keystore,
      'ssl.keystore.password': 'secret',
      'auto.create.topics.enable': false,
      'num.partitions': 2,
      'offsets.topic.replication.factor': 1,
      'offsets.topic.num.partitions': 1,
      'group.initial.rebalance.delay.ms': 0,
    };
    writeFileSync(
      properties,
      Object.entries(settings)
        .map((pair) => pair.join('='))
        .join('\n'),
    );
    const java = [...frugalJava, '-Xmx512m', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', '-cp', `${jars}/*`];
    const format = [
      'format',
      '--standalone',
      `--cluster-id=${randomBytes(16).toString('base64url')}`,
      '-c',
      properties,
    ];
    await run('java', [
      ...java,
      'kafka.tools.StorageTool',
      ...format,
      '--add-scram',
      'SCRAM-SHA-512=[name=mesh,password=secret]',
    ]);
    const server = new Kafka('java', [...java, 'kafka.Kafka', properties], { cwd: folder });
    return Object.assign(server, { folder, address, guarded, ca }).start().ready();
  }

  /** Debian's client, which shares no code with ours. */
  async kcat(args, input?) {
    const call = run('kcat', ['-b', this.address, ...args], { maxBuffer: 2 ** 28 });
    call.child.stdin.end(input);
    return (await call).stdout;
  }

  async answers() {
    return JSON.parse(await this.kcat(['-L', '-J', '-m', '1'])).brokers.length > 0;
  }
}
