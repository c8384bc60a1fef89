import type { Proof } from '../../client/index.ts';
import { defineRemoteCommand, prefixFlag, producerFlag, runFlag } from '../remote/command.ts';
import { table } from '../remote/output.ts';
import { Results } from '../remote/results.ts';
import { filesOfRuns, findRuns, whyNotWhole } from '../remote/runs.ts';
import { checkSelection, Finder } from '../remote/select.ts';

function linesOf({ file, nodes, intact }: Omit<Proof, 'next'>): string[] {
  const rows = nodes.map(({ node, found, sha256, detail }) => [
    node,
    found,
    [sha256, detail].filter(Boolean).join(' '),
  ]);
  return [
    `${intact ? 'intact' : 'NOT PROVEN'} ${file.id} ${file.filename}`,
    `  stored ${file.storedAt ?? 'on other nodes'} with SHA-256 ${file.sha256 ?? '(not worked out yet)'}`,
    ...table(rows).map((line) => `  ${line}`),
  ];
}

export const command = defineRemoteCommand({
  usage: 'verify ID|NAME...\n       dropmesh verify --prefix TEXT\n       dropmesh verify --run NAME|ID',
  about: 'Has every node read its own bytes of each file, in all versions, and shows what each has found.',
  operands: true,
  flags: {
    ...prefixFlag('Verify every file whose name starts with this'),
    ...runFlag('Verify this run; a name stands for its newest version'),
    ...producerFlag,
  },
  examples: [
    ['verify scans/a.pdf', 'Is it still what was stored, on every node?'],
    ['verify --prefix runs/17/ --json', 'A record of a whole folder'],
  ],
  exits: { 0: 'Every node has read every byte right', 1: 'Some copy is damaged, missing or unread', 3: 'No such file' },
  async run(client, { prefix, run: name, producer, json }, names) {
    checkSelection(names, prefix, name);
    return Results.of(json, async (results) => {
      const [run] = name ? await findRuns(client, name, producer) : [];
      if (run && run.state !== 'complete') await results.failed({ id: run.id, filename: run.name }, whyNotWhole(run));
      const files = run
        ? Object.values(await filesOfRuns(client, results, [run])).flat()
        : await new Finder(client, producer, 'mesh').selected(results, names, prefix);
      await results.each(files, async ({ id }) => {
        const proof = await client.verify(id);
        const subject = { ...proof.file, nodes: proof.nodes };
        await results.done(subject, proof.intact ? 'intact' : 'unproven', linesOf(proof), proof.intact);
      });
    });
  },
});
