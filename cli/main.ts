#!/usr/bin/env node
import manifest from '../package.json' with { type: 'json' };
import { DropmeshError } from '../shared/base/errors.ts';
import { commands } from './commands.ts';
import { warn } from './remote/output.ts';
import { tuneRuntime } from './runtime.ts';

const usage = `Usage: dropmesh COMMAND [FLAGS]

${Object.entries(commands)
  .map(([name, { summary }]) => `  ${name.padEnd(9)}${summary}`)
  .join('\n')}

dropmesh COMMAND --help lists the flags of a command.`;

async function main([name = '--help', ...args]: string[]): Promise<number> {
  if (['--help', '-h', 'help', '--version'].includes(name)) {
    console.log(name === '--version' ? manifest.version : usage);
    return 0;
  }
  const entry = Object.hasOwn(commands, name) ? commands[name] : undefined;
  if (!entry) throw new DropmeshError('bad_request', `unknown command ${JSON.stringify(name)}; see dropmesh --help`);
  return (await entry.load()).command(args);
}

tuneRuntime(process.argv[2]);
const exitCode = await main(process.argv.slice(2)).catch((error) => {
  if (error instanceof DropmeshError && error.code === 'bad_request') {
    // It may quote a filename that a shell pattern turned into a flag.
    warn(error.message);
    return 2;
  }
  console.error(error instanceof DropmeshError ? `dropmesh: ${error.message}` : error);
  return 1;
});
process.stdout.write('', () => process.exit(exitCode));
