import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { sha256 } from './files.ts';
import { until } from './wait.ts';

// Not in the home folder, since OpenSearch refuses to run as root, and another user must then read it.
const cache = process.env.TEST_SERVERS_CACHE ?? join(tmpdir(), 'dropmesh-test-servers');

async function run(names, args) {
  const tool = names.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  if (!tool) throw new Error(`these tests need ${names.join(' or ')} on PATH`);
  await promisify(execFile)(tool, args, {
    maxBuffer: 2 ** 26,
    env: { ...process.env, CONDA_OVERRIDE_WIN: '10' },
  }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout.slice(-3000)}`);
  });
}

/** An abstract socket as a lock between test processes: it ends with its holder, however that ends. */
function tryLock(folder) {
  return new Promise((resolve) => {
    const lock = createServer().once('error', () => resolve(undefined));
    lock.listen(`\0dropmesh-install-${sha256(folder)}`, () => resolve(lock));
  });
}

async function once(name, install) {
  const folder = join(cache, name);
  // An installation that was cut short lacks this file.
  const done = join(folder, 'installed');
  if (existsSync(done)) return folder;
  const lock = await until(`no other process installs ${name}`, () => tryLock(folder), 600_000);
  try {
    if (existsSync(done)) return folder;
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(cache, { recursive: true });
    await install(folder);
    writeFileSync(done, '');
    return folder;
  } finally {
    lock.close();
  }
}

function fromConda(folder, ...spec) {
  const args = ['create', '-q', '-y', '-p', folder, '--override-channels', '-c', 'conda-forge', ...spec];
  return run(['micromamba', 'mamba', 'conda'], args);
}

/** Resolves with a folder that has the jars of these `group:artifact:version`, and all that they need. */
function fromMaven(name, artifacts) {
  return once(name, (folder) => {
    const dependencies = artifacts.map((artifact) => {
      const [group, id, version] = artifact.split(':');
      return `<dependency><groupId>${group}</groupId><artifactId>${id}</artifactId><version>${version}</version></dependency>`;
    });
    const names = '<groupId>test</groupId><artifactId>server</artifactId><version>1</version>';
    const pom = join(folder, 'pom.xml');
    mkdirSync(folder);
    writeFileSync(
      pom,
      `<project><modelVersion>4.0.0</modelVersion>${names}<dependencies>${dependencies.join('')}</dependencies></project>`,
    );
    const goal = ['dependency:copy-dependencies', '-DincludeScope=runtime', `-DoutputDirectory=${folder}`];
    return run(['mvn'], ['-B', '-q', '-f', pom, ...goal]);
  });
}

export function installCassandra() {
  return fromMaven('cassandra-5.0.9', ['org.apache.cassandra:cassandra-all:5.0.9']);
}

export function installKafka() {
  return fromMaven('kafka-4.1.2', ['org.apache.kafka:kafka_2.13:4.1.2', 'org.slf4j:slf4j-simple:2.0.17']);
}

export function installOpenSearch() {
  return once('opensearch-3.5', async (folder) => {
    await fromConda(folder, 'opensearch=3.5');
    mkdirSync(join(folder, 'libexec/opensearch/plugins'), { recursive: true });
  });
}

export function installMinio() {
  return once('minio-2025.01.20', (folder) => fromConda(folder, 'minio-server=2025.01.20'));
}

export function installGarage() {
  return once('garage-2.2', (folder) => fromConda(folder, 'garage=2.2'));
}

export function installMongoTools() {
  return once('mongo-tools-100.13', (folder) => fromConda(folder, 'mongo-tools=100.13'));
}

export function installRclone() {
  return once('rclone-1.73', (folder) => fromConda(folder, 'rclone=1.73'));
}

export function installBoto3() {
  return once('boto3-1', (folder) => fromConda(folder, 'boto3=1'));
}

/** Resolves with the path of node.exe. */
export async function installWindowsNode() {
  const folder = await once('node-22-windows', (folder) =>
    fromConda(folder, 'nodejs=22', '--platform=win-64', '--no-deps'),
  );
  return join(folder, 'node.exe');
}

export async function installAll() {
  // Two runs of Maven would write the same files of its repository.
  await Promise.all([installOpenSearch(), installCassandra().then(installKafka)]);
}
