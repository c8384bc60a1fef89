import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import { verify } from '../corpus.ts';
import { download } from '../download.ts';
import { type Lab, run } from '../lab.ts';
import { type HttpRig, type S3Remote, three } from './rig.ts';

const hex = (bytes: number): string => randomBytes(bytes).toString('hex');

/** Garage's web port takes the host's name for the bucket's. */
const bucket = 'localhost';

/** S3 is on `port`, the other nodes call the next one, and the third serves files. It names no discovery service. */
function configOf(folder: string, port: number, secret: string): string {
  return `
metadata_dir = "${join(folder, 'meta')}"
data_dir = "${join(folder, 'data')}"
db_engine = "lmdb"
metadata_fsync = true
data_fsync = true
replication_factor = 3
rpc_bind_addr = "127.0.0.1:${port + 1}"
rpc_public_addr = "127.0.0.1:${port + 1}"
rpc_secret = "${secret}"

[s3_api]
s3_region = "garage"
api_bind_addr = "127.0.0.1:${port}"

[s3_web]
root_domain = ".invalid"
bind_addr = "127.0.0.1:${port + 2}"
`;
}

/** Each step is refused until the cluster has taken in the one before. */
async function garage(config: string, ...args: string[]): Promise<string> {
  return (await until(`garage ${args.slice(0, 2).join(' ')}`, () => run('garage', ['-c', config, ...args]))).stdout;
}

/** Three nodes that sync, fed by `rclone move`. Garage answers at two of three copies, which is in its favour. */
export async function startGarage(lab: Lab): Promise<HttpRig & { s3: S3Remote }> {
  const [secret, keyId, key] = [hex(32), `GK${hex(12)}`, hex(32)];
  const nodes: { config: string; port: number; address: string }[] = [];
  for (const name of three) {
    const [config, port] = [join(lab.folder(name), 'garage.toml'), await reservePort(3)];
    writeFileSync(config, configOf(lab.folder(name), port, secret), { mode: 0o600 });
    lab.start('garage', ['-c', config, 'server'], { RUST_LOG: 'error' });
    nodes.push({ config, port, address: (await garage(config, 'node', 'id', '--quiet')).trim() });
  }
  const [{ config, port }] = nodes as [(typeof nodes)[number]];
  for (const { address } of nodes.slice(1)) await garage(config, 'node', 'connect', address);
  for (const [i, { address }] of nodes.entries())
    await garage(config, 'layout', 'assign', '-z', `zone${i}`, '-c', '50G', address.slice(0, 16));
  await garage(config, 'layout', 'apply', '--version', '1');
  await garage(config, 'key', 'import', '--yes', keyId, key);
  await garage(config, 'bucket', 'create', bucket);
  await garage(config, 'bucket', 'allow', '--read', '--write', '--key', keyId, bucket);
  await garage(config, 'bucket', 'website', '--allow', bucket);

  const env = {
    PATH: process.env.PATH,
    RCLONE_CONFIG: '',
    RCLONE_S3_PROVIDER: 'Other',
    RCLONE_S3_REGION: 'garage',
    RCLONE_S3_ENDPOINT: `http://127.0.0.1:${port}`,
    RCLONE_S3_ACCESS_KEY_ID: keyId,
    RCLONE_S3_SECRET_ACCESS_KEY: key,
    RCLONE_S3_NO_CHECK_BUCKET: 'true',
  };
  const urlOf = (name: string): string => `http://${bucket}:${port + 2}/${name}`;
  return {
    copy: async ({ folder }) =>
      void (await run('rclone', ['move', '--transfers', '16', folder, `:s3:${bucket}`], { env })),
    verify: (corpus) => verify(corpus, 'Garage', (name) => download(urlOf(name))),
    urlOf,
    s3: { path: `:s3:${bucket}`, env },
  };
}
