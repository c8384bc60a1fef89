import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { dropFile } from '../../../support/files.ts';
import { program, runDropmesh } from '../../../support/process.ts';
import { expectRunIn } from '../calls.ts';
import { someBytes } from '../ledger.ts';
import { eventually } from '../verdict.ts';

// Commands whose exit code 0 is a promise.

export async function putCommand({ world, ledger, random }) {
  const [filename, bytes] = [ledger.newName('put'), someBytes(random)];
  const version = ledger.expect('direct', filename, bytes, true);
  const args = ['put', dropFile(world.mesh.folder(), filename, bytes), '--producer=direct', '--copies=2'];
  const { code } = await runDropmesh([...args, '--url', random.pick(world.nodes).url], { env: world.mesh.env });
  if (code !== 0) return;
  version.unpromised = false;
  ledger.count('uploads');
}

/** Fetches each complete run into a new folder, and notes that once `get` has exited with 0. */
export class Follower {
  name = 'follow';
  #compared = 0;

  constructor({ mesh, nodes }) {
    const folder = mesh.folder();
    this.notes = join(folder, 'fetched');
    const get = 'out=$(mktemp -d -p "$0") && "$1" "$2" get --run "$DROPMESH_EVENT_ID" --out "$out"';
    const script = `${get} && echo "$DROPMESH_EVENT_NAME $out" >>"$0/fetched"`;
    const flags = [
      '--runs',
      '--from=beginning',
      '--state',
      join(folder, 'state'),
      '--url',
      nodes.map(({ url }) => url),
    ];
    this.process = mesh.run(['follow', ...flags, '--', 'sh', '-c', script, folder, process.execPath, program]);
  }

  /** Gives the names of the runs that it has fetched so far. */
  compare(ledger) {
    const lines = existsSync(this.notes) ? readFileSync(this.notes, 'utf8').split('\n').slice(0, -1) : [];
    const fetched = lines.map((line) => line.split(/ (.*)/));
    for (const [name, folder] of fetched.slice(this.#compared)) {
      expectRunIn(folder, ledger.runs.get(name), 'was fetched');
      ledger.count('fetched runs compared');
    }
    this.#compared = fetched.length;
    return fetched.map(([name]) => name);
  }

  async judge(ledger, runs, kills) {
    const missed = () => runs.map(({ name }) => name).filter((name) => !this.compare(ledger).includes(name));
    await eventually('follow has handled every run', async () => expect(missed()).toEqual([]));
    const names = this.compare(ledger);
    expect(names.length - new Set(names).size, 'only a kill makes it repeat one').toBeLessThanOrEqual(kills);
  }
}
