import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CreateBucketCommand, ListBucketsCommand, S3Client } from '@aws-sdk/client-s3';
import { tempFolder } from './files.ts';
import { installGarage, installMinio } from './install.ts';
import { reservePort } from './ports.ts';
import { Process } from './process.ts';
import { Server } from './server.ts';
import { until } from './wait.ts';

const region = 'us-east-1';

function hex(bytes) {
  return randomBytes(bytes).toString('hex');
}

/** In the one form that Garage takes. */
function newKey() {
  return { accessKeyId: `GK${hex(12)}`, secretAccessKey: hex(32) };
}

class S3Server extends Server {
  /** A client for one request, so that no connection to a killed server is used again. */
  async send(command) {
    const settings = { endpoint: this.url, region, credentials: { ...this.key }, forcePathStyle: true, maxAttempts: 1 };
    const client = new S3Client(settings);
    return client.send(command, { abortSignal: AbortSignal.timeout(30_000) }).finally(() => client.destroy());
  }

  answers() {
    return this.send(new ListBucketsCommand({}));
  }
}

/** Starts the server, and resolves with what a test may do to it. `setUp` runs on the first start only. */
async function launch(server, setUp = async () => {}) {
  try {
    server.start();
    await setUp();
    await server.ready();
  } catch (cause) {
    await server.remove();
    throw new Error(`${server.command} did not start:\n${server.output.slice(-3000)}`, { cause });
  }
  return {
    url: server.url,
    env: {
      AWS_ENDPOINT_URL: server.url,
      AWS_ACCESS_KEY_ID: server.key.accessKeyId,
      AWS_SECRET_ACCESS_KEY: server.key.secretAccessKey,
      AWS_REGION: region,
      AWS_EC2_METADATA_DISABLED: 'true',
    },
    async makeBucket() {
      const name = `test-${hex(8)}`;
      await server.send(new CreateBucketCommand({ Bucket: name }));
      return name;
    },
    async stop() {
      await server.kill();
    },
    /** On the same port and data. Does nothing to a server that runs. */
    async start() {
      if (!server.alive) await server.start().ready();
    },
    remove: () => server.remove(),
  };
}

export async function startMinio() {
  const [prefix, port, folder, key] = [await installMinio(), await reservePort(), tempFolder(), newKey()];
  const env = {
    MINIO_UPDATE: 'off',
    MINIO_BROWSER: 'off',
    MINIO_CALLHOME_ENABLE: 'off',
    MINIO_ROOT_USER: key.accessKeyId,
    MINIO_ROOT_PASSWORD: key.secretAccessKey,
    HOME: folder,
  };
  const args = ['server', '--address', `127.0.0.1:${port}`, join(folder, 'data')];
  const server = new S3Server(join(prefix, 'bin/minio'), args, { env });
  return launch(Object.assign(server, { folder, key, url: `http://127.0.0.1:${port}` }));
}

/** It names no peers and no discovery service. It syncs, which it would not by default, since `stop` kills it. */
function garageConfig(folder, port) {
  return `
metadata_dir = "${join(folder, 'meta')}"
data_dir = "${join(folder, 'data')}"
db_engine = "lmdb"
metadata_fsync = true
data_fsync = true
replication_factor = 1
rpc_bind_addr = "127.0.0.1:${port + 1}"
rpc_public_addr = "127.0.0.1:${port + 1}"
rpc_secret = "${hex(32)}"

[s3_api]
s3_region = "${region}"
api_bind_addr = "127.0.0.1:${port}"
`;
}

export async function startGarage() {
  const [prefix, port, folder, key] = [await installGarage(), await reservePort(2), tempFolder(), newKey()];
  const program = join(prefix, 'bin/garage');
  const env = { GARAGE_CONFIG_FILE: join(folder, 'garage.toml'), RUST_LOG: 'warn' };
  writeFileSync(env.GARAGE_CONFIG_FILE, garageConfig(folder, port));

  /** Each step is refused until the server has taken in the one before. */
  function garage(...args) {
    return until(`garage ${args.slice(0, 2).join(' ')} succeeds`, async () => {
      const run = new Process(program, args, { env }).start();
      if ((await run.exited) !== 0) throw new Error(run.output);
      return run;
    });
  }

  const server = new S3Server(program, ['server'], { env });
  return launch(Object.assign(server, { folder, key, url: `http://127.0.0.1:${port}` }), async () => {
    const [id] = (await garage('node', 'id', '--quiet')).output.match(/[0-9a-f]{64}/);
    await garage('layout', 'assign', '--zone', 'test', '--capacity', '50G', id);
    await garage('layout', 'apply', '--version', '1');
    await garage('key', 'import', '--yes', key.accessKeyId, key.secretAccessKey);
    await garage('key', 'allow', '--create-bucket', key.accessKeyId);
  });
}
