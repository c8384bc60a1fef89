import { execFileSync } from 'node:child_process';
import { Mongod } from './mongod.ts';

/** Builds the program that the tests start, and one mongod for the tests that need only a database of their own. */
export default async function setup({ provide }) {
  execFileSync(process.execPath, ['build.mjs']);
  const mongod = await Mongod.start();
  provide('mongoUri', mongod.uri);
  return () => mongod.remove();
}
