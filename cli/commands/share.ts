import * as v from 'valibot';
import { isLoopback } from '../../shared/http/loopback.ts';
import { Expiry } from '../../shared/protocol/access-keys.ts';
import { usageError } from '../flags/command.ts';
import { defineRemoteCommand, producerFlag, runFlag } from '../remote/command.ts';
import { exitCodes, print, warn } from '../remote/output.ts';
import { findRuns } from '../remote/runs.ts';
import { Finder, newest } from '../remote/select.ts';

export const command = defineRemoteCommand({
  usage: 'share ID|NAME\n       dropmesh share --run NAME|ID',
  about:
    'Prints a link that opens one file or one run, on any node and without a token.\n' +
    'It ends with its time, or with the key or token that made it. A name stands for the version that is newest now.',
  operands: true,
  flags: {
    ...runFlag('Share this run'),
    ...producerFlag,
    expires: {
      // The node reads it, by its own clock.
      schema: v.pipe(
        v.string(),
        v.trim(),
        v.check((text) => v.is(Expiry, text), 'must be a duration such as 7d, or a date such as 2030-01-31'),
      ),
      value: 'TIME|DATE',
      default: '7d',
      flagOnly: true,
      help: 'When the link ends',
    },
  },
  examples: [
    ['share scans/a.pdf --expires 12h', 'One file, until tonight'],
    ['share --run run42 --url https://files.example.org', 'A run, at the address that its reader can reach'],
  ],
  exits: { 0: 'The link is made', 1: 'The file or run is not whole', 3: 'No such file or run' },
  async run(client, { run, producer, expires, json }, names) {
    const [name] = names;
    if (names.length + (run ? 1 : 0) !== 1 || name === '') throw usageError('give one id or name, or --run');
    const subject = run
      ? { run: (await findRuns(client, run, producer))[0].id }
      : { file: newest(await new Finder(client, producer, 'mesh').named(name as string))[0]?.id };
    const link = await client.share({ ...subject, expires });
    await print([json ? JSON.stringify(link) : link.url]);
    if (json) return exitCodes.done;
    warn(`it ends at ${link.expiresAt}`);
    if (isLoopback(new URL(link.url).hostname))
      warn("only this machine can reach that address; any node's will do in its place");
    return exitCodes.done;
  },
});
