import type { Command } from './flags/command.ts';

/** Each is loaded only when it runs. */
export const commands: Record<string, { summary: string; load(): Promise<{ command: Command }> }> = {
  up: { summary: 'Run a whole mesh on this machine', load: () => import('./commands/up.ts') },
  init: { summary: 'Write the settings of a mesh on several machines', load: () => import('./commands/init.ts') },
  serve: { summary: "Run this machine's part of such a mesh", load: () => import('./commands/serve.ts') },
  node: { summary: 'Run one node', load: () => import('./commands/node.ts') },
  watch: { summary: 'Move the files of a folder into the mesh', load: () => import('./commands/watch.ts') },
  tick: { summary: 'Run the scheduler', load: () => import('./commands/tick.ts') },
  indexer: { summary: 'Keep the search index up to date', load: () => import('./commands/indexer.ts') },
  ls: { summary: 'List files', load: () => import('./commands/ls.ts') },
  runs: { summary: 'List runs, and say whether each is whole', load: () => import('./commands/runs.ts') },
  du: { summary: 'Count files and bytes by producer or folder', load: () => import('./commands/du.ts') },
  search: { summary: 'Find files by their words', load: () => import('./commands/search.ts') },
  get: { summary: 'Fetch files, a whole tree or a run', load: () => import('./commands/get.ts') },
  share: { summary: 'Print a link to a file or a run', load: () => import('./commands/share.ts') },
  follow: { summary: 'Run a command for each new file or run', load: () => import('./commands/follow.ts') },
  put: { summary: 'Store files and folders, and keep the originals', load: () => import('./commands/put.ts') },
  rm: { summary: 'Delete files on every node', load: () => import('./commands/rm.ts') },
  restore: { summary: 'Bring deleted files back from the trash', load: () => import('./commands/restore.ts') },
  verify: { summary: 'Have every node read its own bytes of files', load: () => import('./commands/verify.ts') },
  key: { summary: 'Make, list and revoke keys', load: () => import('./commands/key.ts') },
  audit: { summary: 'Show who fetched, deleted or was refused what', load: () => import('./commands/audit.ts') },
  status: {
    summary: 'Show what is wrong, or whether a site is safe to wipe',
    load: () => import('./commands/status.ts'),
  },
  task: { summary: 'Start, show and steer long jobs, such as a scrub', load: () => import('./commands/task.ts') },
  peers: { summary: 'List the members of the mesh, or retire one', load: () => import('./commands/peers.ts') },
  outbox: {
    summary: 'Show, retry or discard the messages that wait in a node',
    load: () => import('./commands/outbox.ts'),
  },
};
