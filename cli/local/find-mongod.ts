import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';

const series = '8.3';
const downloadVersion = `${series}.7`;

/** What dropmesh installs, in the user's cache. */
function cachePaths(): Record<'cache' | 'condaPrefix' | 'condaBinary' | 'condaDone' | 'downloadDir', string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'dropmesh');
  const condaPrefix = join(cache, 'conda-mongodb');
  return {
    cache,
    condaPrefix,
    condaBinary: join(condaPrefix, process.platform === 'win32' ? 'Library/bin/mongod.exe' : 'bin/mongod'),
    // An installation that was cut short can have the program and lack its libraries.
    condaDone: join(condaPrefix, 'installed'),
    downloadDir: join(cache, 'download'),
  };
}

async function cached(): Promise<string | undefined> {
  const { condaDone, condaBinary, downloadDir } = cachePaths();
  if (existsSync(condaDone)) return condaBinary;
  if (!existsSync(downloadDir)) return undefined;
  const { DryMongoBinary } = await import('mongodb-memory-server-core');
  return DryMongoBinary.locateBinary({ version: downloadVersion, downloadDir });
}

async function fromConda(tool: string): Promise<string> {
  const { cache, condaPrefix, condaDone, condaBinary } = cachePaths();
  rmSync(condaPrefix, { recursive: true, force: true });
  mkdirSync(cache, { recursive: true });
  const args = [
    'create',
    '-q',
    '-y',
    '-p',
    condaPrefix,
    '--override-channels',
    '-c',
    'conda-forge',
    `mongodb=${series}`,
  ];
  await promisify(execFile)(tool, args);
  writeFileSync(condaDone, '');
  return condaBinary;
}

async function fromMongoDb(): Promise<string> {
  const { MongoBinary } = await import('mongodb-memory-server-core');
  return MongoBinary.getPath({ version: downloadVersion, downloadDir: cachePaths().downloadDir });
}

/** Empty for a program that does not run. */
async function versionOf(mongod: string): Promise<string> {
  const { stdout } = await promisify(execFile)(mongod, ['--version']).catch(() => ({ stdout: '' }));
  return /\d+\.\d+\.\d+/.exec(stdout)?.[0] ?? '';
}

/** Either may have written the stores, and a mongod cannot open what a later one wrote. */
async function newerOf(first: string, second: string): Promise<string> {
  const [one, other] = await Promise.all([versionOf(first), versionOf(second)]);
  return one.localeCompare(other, 'en', { numeric: true }) >= 0 ? first : second;
}

/** A mongod to run, installed into the user's cache if the machine has none. */
export async function findMongod(say: (text: string) => void): Promise<string> {
  const { MONGOD_BIN } = process.env;
  const found = which.sync(MONGOD_BIN || 'mongod', { nothrow: true });
  if (MONGOD_BIN && !found)
    throw new DropmeshError('cannot_start', `MONGOD_BIN is ${MONGOD_BIN}, which is not a program`);
  const installed = MONGOD_BIN ? undefined : await cached();
  const ready = found && installed ? await newerOf(found, installed) : (found ?? installed);
  if (ready) return ready;

  const tool = ['micromamba', 'mamba', 'conda'].map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  const sources = { ...(tool && { 'conda-forge': () => fromConda(tool) }), 'mongodb.com': fromMongoDb };
  const failures: string[] = [];
  for (const [name, install] of Object.entries(sources)) {
    say(`Installing MongoDB from ${name} into ${cachePaths().cache}. This happens once, and can take a few minutes.`);
    try {
      return await install();
    } catch (error) {
      // The cause is on the second line, after the command or the URL.
      failures.push(
        `${name}: ${messageOf(error)
          .trim()
          .split(/\s*\n\s*/, 2)
          .join(' ')}`,
      );
    }
  }
  const advice = 'Install MongoDB 8 and put mongod on PATH or in MONGOD_BIN, or install micromamba';
  throw new DropmeshError(
    'cannot_start',
    `found no mongod, and could not fetch one (${failures.join('; ')}). ${advice}.`,
  );
}
