import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import getPort, { portNumbers } from 'get-port';
import type { Auth } from 'mongodb';
import { listen } from '../../node/server.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import type { Logger } from '../../shared/base/log.ts';
import { pause } from '../../shared/base/time.ts';
import type { BlobSettings } from '../../shared/blobs/settings.ts';
import { targetBelow } from '../../shared/blobs/target.ts';
import { variableOf } from '../flags/command.ts';
import { Child } from './child.ts';
import { makeUser, mongodArguments, portFile, stopLeftover } from './mongod.ts';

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

/** A child's environment, beside this process's own. */
export type Settings = Record<string, string | undefined>;

/** Flags travel as their environment twins, which keeps a token out of the process list. */
export function settingsOf(flags: Record<string, string | undefined>): Settings {
  return Object.fromEntries(Object.entries(flags).map(([flag, value]) => [variableOf(flag), value]));
}

export async function checkPortFree(port: number, flag?: string): Promise<void> {
  const server = createServer();
  await listen(server, { host: '127.0.0.1', port, flag });
  await once(server.close(), 'close');
}

/** The processes of `up` or `serve`. They stop in the reverse order of their start, so each can still finish its work. */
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

  #dropmesh(name: string, args: string[], env: Settings): Child {
    // The IPC channel carries nothing: its closing tells the child that this process is gone.
    const stdio: ['ignore', 'inherit', 'inherit', 'ipc'] = ['ignore', 'inherit', 'inherit', 'ipc'];
    const program = {
      name,
      command: process.execPath,
      args: [process.argv[1] ?? '', ...args],
      options: { env: { ...process.env, ...env }, stdio },
    };
    return new Child(program, this.#log, this.#stopping);
  }

  #startMongod(name: string, command: string, folder: string, port: number, ...more: string[]): void {
    writeFileSync(join(folder, portFile), String(port));
    const program = { name, command, args: [...mongodArguments(folder, port), ...more] };
    this.#mongods.push(
      new Child({ ...program, options: { stdio: ['ignore', 'ignore', 'inherit'] } }, this.#log, this.#stopping),
    );
  }

  /** One node, on a mongod with a password. */
  async startNode(mongod: string, folder: string, port: number, auth: Auth, settings: Settings): Promise<void> {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    await stopLeftover(folder, auth);
    // Or the user could be made in somebody else's MongoDB.
    await checkPortFree(port, 'port in DROPMESH_MONGO');
    this.#startMongod('mongod', mongod, folder, port, '--auth');
    await this.#until(() => makeUser(port, auth), folder);
    this.#nodes.push(this.#dropmesh('the node', ['node'], settings));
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
      this.#startMongod(`mongod ${name}`, mongod, folder, mongoPort);
      const ports = { port: String(port), 's3-port': s3Port?.toString() };
      const own = { name, peers, ...ports, mongo: `mongodb://127.0.0.1:${mongoPort}`, host: '127.0.0.1' };
      const places = {
        blobs: target && targetBelow(target, name),
        'cold-blobs': cold && targetBelow(cold.target, name),
        'blobs-if-new': join(folder, 'blobs'),
      };
      this.#nodes.push(
        this.#dropmesh(`node ${name}`, ['node'], settingsOf({ ...flags, ...own, ...places, ...plainNode })),
      );
    }
    const isHealthy = (url: string): Promise<boolean> =>
      fetch(`${url}/health`, { signal: this.#stopping }).then(
        ({ ok }) => ok,
        () => false,
      );
    for (const { url } of members) await this.#until(() => isHealthy(url), dir);
  }

  async #until(isReady: () => Promise<boolean>, dir: string): Promise<void> {
    while (!this.#stopping.aborted && !(await isReady())) {
      const broken = [...this.#mongods, ...this.#nodes].find((child) => child.deaths >= 5);
      if (broken)
        throw new DropmeshError('cannot_start', `${broken.name} does not start; each mongod.log is under ${dir}`);
      await pause(100, this.#stopping);
    }
  }

  startClient(name: string, args: string[], settings: Settings): void {
    this.#clients.push(this.#dropmesh(name, args, settings));
  }

  async stop(): Promise<void> {
    for (const children of [this.#clients, this.#nodes, this.#mongods])
      await Promise.all(children.map((child) => child.stop()));
  }
}
