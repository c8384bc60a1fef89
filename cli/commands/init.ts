import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { dirname, join, posix, win32 } from 'node:path';
import * as v from 'valibot';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { digits } from '../../shared/base/values.ts';
import { isLoopback } from '../../shared/http/loopback.ts';
import { makeFolder } from '../../watcher/state/state-folder.ts';
import { defineCommand, type Flags, usageError, type Values } from '../flags/command.ts';
import { listOf, spacedListOf, Text } from '../flags/flags.ts';

// Each machine's name is that of its folder too.
const Machine = v.pipe(
  v.string(),
  v.trim(),
  v.toLowerCase(),
  v.regex(/^[a-z\d]([\w.-]{0,200}[a-z\d])?$/, 'must have host names or IPv4 addresses, with no https:// and no port'),
  v.notValues(['cert.pem', 'admin.env'], 'must not have the name of a file that init writes'),
);

const Site = v.pipe(
  v.string(),
  v.includes('=', 'must read NAME=FOLDER,NAME=FOLDER'),
  v.transform((text) => ({ name: text.slice(0, text.indexOf('=')), folder: text.slice(text.indexOf('=') + 1).trim() })),
  v.object({
    name: Machine,
    folder: v.pipe(
      v.string(),
      v.check((path) => posix.isAbsolute(path) || win32.isAbsolute(path), 'must have the full path of each folder'),
      v.regex(/^[^'\p{Cc}]*$/u, "must have no ' in a path; write such a one into watch.env afterwards"),
    ),
  }),
);

const flags = {
  hosts: {
    schema: v.pipe(spacedListOf(Machine), v.nonEmpty('must have a host'), v.maxLength(26, 'must have at most 26')),
    value: 'HOST,HOST',
    list: true,
    help: 'The machines of the nodes a, b, ..., as all others reach them',
  },
  sites: {
    schema: listOf(Site),
    value: 'NAME=FOLDER,...',
    list: true,
    help: "The watchers: each one's name as a producer, and its drop folder",
  },
  port: { schema: digits(1, 65_535), value: 'PORT', default: '7400', help: 'The port of every node' },
  dir: { schema: Text, value: 'FOLDER', default: './mesh', help: 'Where to write; it must be new or empty' },
} satisfies Flags;

const certificateDays = 3650;
// Below the ports of outgoing connections, and one for each node, so that several can be tried on one machine.
const firstMongoPort = 27_401;

function newSecret(): string {
  return randomBytes(32).toString('hex');
}

function makeCertificate(dir: string, hosts: string[]): Record<'cert.pem' | 'key.pem', string> {
  const names = hosts.map((host) => `${isIP(host) ? 'IP' : 'DNS'}:${host}`).join(',');
  const request = `req -x509 -newkey rsa:2048 -nodes -days ${certificateDays} -keyout key.pem -out cert.pem`;
  const [cert, key] = [join(dir, 'cert.pem'), join(dir, 'key.pem')];
  try {
    const args = [...request.split(' '), '-subj', '/CN=dropmesh', '-addext', `subjectAltName=${names}`];
    execFileSync('openssl', args, { cwd: dir, stdio: 'pipe' });
    return { 'cert.pem': readFileSync(cert, 'utf8'), 'key.pem': readFileSync(key, 'utf8') };
  } catch (error) {
    throw new DropmeshError('cannot_start', `openssl is needed for the certificate, and failed: ${messageOf(error)}`);
  } finally {
    for (const path of [cert, key]) rmSync(path, { force: true });
  }
}

function envFile(command: string, settings: Record<string, string>): string {
  const lines = Object.entries(settings).map(([name, value]) => `${name}='${value}'\n`);
  return `# For \`dropmesh serve\`. Add any flag of \`dropmesh ${command}\` under its name in the environment.\n${lines.join('')}`;
}

/** By path below `dir`. A site gets only a token that sends under its own name. */
function filesOf(dir: string, { hosts, sites, port }: Values<typeof flags>): Map<string, string> {
  const [token, pems] = [newSecret(), makeCertificate(dir, hosts)];
  const nodes = hosts.map((host, i) => ({ host, name: String.fromCharCode(97 + i), url: `https://${host}:${port}` }));
  const senders = sites.map((site) => ({ ...site, secret: newSecret() }));
  const files = new Map([['cert.pem', pems['cert.pem']]]);
  for (const [i, { host, name, url }] of nodes.entries()) {
    const settings = {
      DROPMESH_NAME: name,
      DROPMESH_HOST: isLoopback(host) ? host : '0.0.0.0',
      DROPMESH_PORT: String(port),
      DROPMESH_PEERS: nodes.map((node) => `${node.name}=${node.url}`).join(','),
      DROPMESH_NODES: url,
      DROPMESH_MONGO: `mongodb://dropmesh:${newSecret()}@127.0.0.1:${firstMongoPort + i}/dropmesh_${name}?authSource=admin`,
      DROPMESH_BLOBS: './blobs',
      DROPMESH_TOKEN: token,
      DROPMESH_INGEST_TOKENS: senders.map((site) => `${site.name}:${site.secret}`).join(','),
      DROPMESH_TLS_CERT: 'cert.pem',
      DROPMESH_TLS_KEY: 'key.pem',
      NODE_EXTRA_CA_CERTS: 'cert.pem',
      UV_THREADPOOL_SIZE: '32',
    };
    for (const [file, text] of Object.entries({ ...pems, 'node.env': envFile('node', settings) }))
      files.set(join(host, file), text);
  }
  for (const { name, folder, secret } of senders) {
    const settings = {
      DROPMESH_NAME: name,
      DROPMESH_FOLDER: folder,
      DROPMESH_NODES: nodes.map(({ url }) => url).join(','),
      DROPMESH_TOKEN: secret,
      NODE_EXTRA_CA_CERTS: 'cert.pem',
    };
    files.set(join(name, 'watch.env'), envFile('watch', settings)).set(join(name, 'cert.pem'), pems['cert.pem']);
  }
  const admin = { DROPMESH_URL: nodes[0]?.url, DROPMESH_TOKEN: token, NODE_EXTRA_CA_CERTS: join(dir, 'cert.pem') };
  const lines = Object.entries(admin).map(([name, value]) => `export ${name}='${value?.replaceAll("'", "'\\''")}'\n`);
  return files.set('admin.env', lines.join(''));
}

export const command = defineCommand({
  usage: 'init --hosts HOST,HOST,HOST --sites NAME=FOLDER',
  about: 'Writes the settings of a new mesh, with a certificate, tokens and passwords: a folder for each machine.',
  flags,
  async run(options) {
    const [hosts, sites] = [options.hosts, options.sites.map(({ name }) => name)];
    for (const [flag, names] of Object.entries({ hosts, sites })) {
      const twice = names.find((name, i) => names.indexOf(name) < i);
      if (twice) throw usageError(`--${flag} names ${twice} twice`);
    }
    const dir = makeFolder(options.dir, 'a folder');
    if (readdirSync(dir).length > 0)
      throw usageError(`${options.dir} is not empty, and may hold the secrets of a mesh: name another --dir`);
    for (const [name, text] of filesOf(dir, options)) {
      mkdirSync(dirname(join(dir, name)), { recursive: true, mode: 0o700 });
      writeFileSync(join(dir, name), text, { mode: 0o600 });
    }
    console.log(`${options.dir} now has a folder for each of ${[...new Set([...hosts, ...sites])].join(', ')}.
Copy each to its machine, and run "dropmesh serve FOLDER" there.
For the commands on this machine, load admin.env into your shell. It has the full token, so keep it to yourself.`);
    return 0;
  },
});
