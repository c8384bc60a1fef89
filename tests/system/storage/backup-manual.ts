import { randomBytes } from 'node:crypto';
import { cpSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { installMongoTools, installRclone } from '../../support/install.ts';
import { Process, program } from '../../support/process.ts';

const blocks = [...readFileSync('docs/storage.md', 'utf8').matchAll(/^```sh\n(.*?)^```/gms)].map(([, code]) => code);

/** The one shell block of the manual's storage page that has this text. */
export function blockWith(text) {
  const found = blocks.filter((block) => block.includes(text));
  expect(found, `the blocks with ${text}`).toHaveLength(1);
  return found[0];
}

/** Bytes that are stored in each way: in the record, as they are, compressed, and compressed to fit into the record. */
export function sampleFiles() {
  return {
    empty: Buffer.alloc(0),
    'notes/small.txt': Buffer.from('a few words'),
    'scans/report.pdf': randomBytes(9 * MiB + 100),
    'logs/text.log': Buffer.from(randomBytes(MiB + 50_000).toString('hex')),
    zeros: Buffer.alloc(2 * MiB),
  };
}

export async function upload(node, filename, body, query = {}) {
  const path = `/files?${new URLSearchParams({ producer: 'site1', filename, ...query })}`;
  return (await node.json(path, { method: 'POST', body })).id;
}

/** Gives a node its own settings, which `Mesh.start` gives to all alike. */
export async function restartWith(node, ...flags) {
  await node.process.stop();
  node.process.args.push(...flags);
  await node.start();
}

/** Someone who pastes the manual's blocks into a shell, with their own values for its three variables. */
export class Operator {
  /** `target` is the node's --blobs. */
  static async of(node, target, folder, env = {}) {
    const tools = [await installMongoTools(), await installRclone()].map((prefix) => join(prefix, 'bin'));
    const PATH = [dirname(process.execPath), ...tools, process.env.PATH].join(delimiter);
    const bucket = /^s3:\/\/(.*)/.exec(target)?.[1];
    const variables = blockWith(bucket ? 'BLOBS=:s3:' : 'BLOBS=/')
      .replace('mongodb://127.0.0.1:27017/dropmesh_a', node.uri)
      .replace(bucket ? 'archive-a/dropmesh' : '/var/lib/dropmesh/blobs', bucket ?? target)
      .replace('/mnt/backup/a', join(folder, 'backup'));
    expect(variables).not.toMatch(/:27017|archive-a|\/var\/lib|\/mnt\/backup/);
    cpSync('examples/recover.mjs', join(folder, 'recover.mjs'));
    const all = { ...env, PATH, HOME: folder, DROPMESH_URL: node.url };
    return Object.assign(new Operator(), { node, target, folder, variables, env: all });
  }

  async shell(code) {
    const script = `dropmesh() { node '${program}' "$@"; }\n${this.variables}DAY=$(ls "$BACKUP" 2>&- | head -1)\n${code}`;
    const shell = new Process('bash', ['-euc', script], { cwd: this.folder, env: this.env }).start();
    return { code: await shell.exited, output: shell.output };
  }

  /** The test stands in for systemd. `without` names the programs whose lines the manual says to leave out. */
  async run(block, without = this.target === 'mongo' ? ['rclone'] : []) {
    const lines = block
      .replaceAll('/dropmesh_a"', `${new URL(this.node.uri).pathname}"`)
      .split('\n')
      .filter((line) => !without.includes(line.split(' ')[0]));
    for (const part of lines.join('\n').split(/^systemctl (stop|start) dropmesh-node$/m)) {
      if (part === 'stop') await this.node.process.stop();
      else if (part === 'start') await this.node.start();
      else {
        const { code, output } = await this.shell(part);
        expect(code, `${part}\n${output}`).toBe(0);
      }
    }
  }

  backUp() {
    return this.run(blockWith('mongodump '));
  }

  restore(without) {
    return this.run(blockWith('mongorestore '), without);
  }
}
