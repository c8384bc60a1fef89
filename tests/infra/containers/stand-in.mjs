// Starts a server from the files that the tests have installed, and takes its settings as the official image does.
import { execFileSync, spawn } from 'node:child_process';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';

const [name, files, java] = process.argv.slice(2);
const { env } = process;

function kafka() {
  const settings = Object.entries(env).filter(([key]) => key.startsWith('KAFKA_'));
  const lines = settings.map(([key, value]) => `${key.slice(6).toLowerCase().replaceAll('_', '.')}=${value}\n`);
  writeFileSync('/tmp/server.properties', lines.join(''));
  const args = ['-Xmx512m', '-XX:TieredStopAtLevel=1', '-cp', `${files}/*`];
  const format = [
    'format',
    '--ignore-formatted',
    '--cluster-id=AAAAAAAAAAAAAAAAAAAAAw',
    '-c',
    '/tmp/server.properties',
  ];
  execFileSync(java, [...args, 'kafka.tools.StorageTool', ...format], { stdio: 'inherit' });
  return [java, [...args, 'kafka.Kafka', '/tmp/server.properties']];
}

function opensearch() {
  const [home, own] = [`${files}/libexec/opensearch`, '/usr/share/opensearch'];
  cpSync(`${home}/config`, `${own}/config`, { recursive: true, dereference: true });
  writeFileSync(`${own}/config/jvm.options`, `-XX:TieredStopAtLevel=1\n-javaagent:${home}/agent/opensearch-agent.jar`);
  mkdirSync(`${own}/logs`, { recursive: true });
  execFileSync('chown', ['-R', '1000:1000', own]);
  const settings = [
    ...Object.entries(env).filter(([key]) => /^[a-z_]+\.[a-z_.]+$/.test(key)),
    ...Object.entries({ 'network.host': '0.0.0.0', 'path.data': `${own}/data`, 'path.logs': `${own}/logs` }),
    ['cluster.routing.allocation.disk.threshold_enabled', false],
  ];
  const more = { OPENSEARCH_JAVA_HOME: `${files}/lib/jvm`, OPENSEARCH_PATH_CONF: `${own}/config`, HOME: own };
  const options = { uid: 1000, gid: 1000, cwd: own, env: { ...env, ...more } };
  return [`${home}/bin/opensearch`, settings.map((pair) => `-E${pair.join('=')}`), options];
}

const [program, args, options] = { kafka, opensearch }[name]();
spawn(program, args, { ...options, stdio: 'inherit' }).on('exit', (code) => process.exit(code ?? 1));
