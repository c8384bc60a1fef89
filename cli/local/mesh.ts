import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import getPort, { portNumbers } from 'get-port';
import { DropmeshError } from '../../shared/base/errors.ts';
import type { Logger } from '../../shared/base/log.ts';
import { pause } from '../../shared/base/time.ts';
import type { BlobSettings } from '../../shared/blobs/settings.ts';
import { targetBelow } from '../../shared/blobs/target.ts';
import { variableOf } from '../flags/command.ts';
import { Child } from './child.ts';
import { mongodArguments, portFile, stopLeftover } from './mongod.ts';

export interface Member {
  name: string;
  port: number;
  s3Port?: number;
  url: string;
}

/** The environment may hold twins that were meant for some other node. */
const plainNode = {
  bandwidth: undefined,
  functions: undefined,
  join: undefined,
  advertise: undefined,
  'tls-cert': undefined,
  'tls-key': undefined,
};

/** The processes of `dropmesh up`. They stop in the reverse order of their start, so each can still finish its work. */
export class LocalMesh {
  readonly #log: Logger;
  readonly #stopping: AbortSignal;
  readonly #mongods: Child[] = [];
  readonly #nodes: Child[] = [];
  readonly #clients: Child[] = [];

  constructor(log: Logger, stopping: AbortSignal) {
    this.#log = log;
    this.#stopping = stopping;
  }

  /** Flags travel as their environment twins, which keeps a token out of the process list. */
  #dropmesh(name: string, args: string[], flags: Record<string, string | undefined>): Child {
    const twins = Object.entries(flags).map(([flag, value]) => [variableOf(flag), value]);
    const env = { ...process.env, ...Object.fromEntries(twins) };
    // The IPC channel carries nothing: its closing tells the child that this process is gone.
    const stdio: ['ignore', 'inherit', 'inherit', 'ipc'] = ['ignore', 'inherit', 'inherit', 'ipc'];
    const program = {
      name,
      command: process.execPath,
      args: [process.argv[1] ?? '', ...args],
      options: { env, stdio },
    };
    return new Child(program, this.#log, this.#stopping);
  }

  async startNodes(
    mongod: string,
    dir: string,
    members: Member[],
    flags: Record<string, string | undefined>,
    { target, cold }: BlobSettings,
  ): Promise<void> {
    const peers = members.map(({ name, url }) => `${name}=${url}`).join(',');
    for (const { name, port, s3Port } of members) {
      const folder = join(dir, name);
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      await stopLeftover(folder);
      // Below the ports of outgoing connections, one of which could take the place of a mongod that is restarting.
      const from = 20_000 + (port % 10_000);
      const mongoPort = await getPort({
        host: '127.0.0.1',
        port: portNumbers(from, from + 500),
        exclude: members.flatMap((one) => [one.port, one.s3Port ?? one.port]),
      });
      writeFileSync(join(folder, portFile), String(mongoPort));
      const program = { name: `mongod ${name}`, command: mongod, args: mongodArguments(folder, mongoPort) };
      this.#mongods.push(
        new Child({ ...program, options: { stdio: ['ignore', 'ignore', 'inherit'] } }, this.#log, this.#stopping),
      );
      const ports = { port: String(port), 's3-port': s3Port?.toString() };
      const own = { name, peers, ...ports, mongo: `mongodb://127.0.0.1:${mongoPort}`, host: '127.0.0.1' };
      const places = {
        blobs: target && targetBelow(target, name),
        'cold-blobs': cold && targetBelow(cold.target, name),
        'blobs-if-new': join(folder, 'blobs'),
      };
      this.#nodes.push(this.#dropmesh(`node ${name}`, ['node'], { ...flags, ...own, ...places, ...plainNode }));
    }
    for (const member of members) await this.#untilHealthy(member, dir);
  }

  async #untilHealthy({ url }: Member, dir: string): Promise<void> {
    const isHealthy = (): Promise<boolean> =>
      fetch(`${url}/health`, { signal: this.#stopping }).then(
        ({ ok }) => ok,
        () => false,
      );
    while (!this.#stopping.aborted && !(await isHealthy())) {
      const broken = [...this.#mongods, ...this.#nodes].find((child) => child.deaths >= 5);
      if (broken)
        throw new DropmeshError('cannot_start', `${broken.name} does not start; each mongod.log is under ${dir}`);
      await pause(100, this.#stopping);
    }
  }

  startClient(name: string, args: string[], flags: Record<string, string | undefined>): void {
    this.#clients.push(this.#dropmesh(name, args, flags));
  }

  async stop(): Promise<void> {
    for (const children of [this.#clients, this.#nodes, this.#mongods])
      await Promise.all(children.map((child) => child.stop()));
  }
}
