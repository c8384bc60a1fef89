import { defineConfig } from 'vitest/config';

function project(name, folders, options = {}) {
  const include = folders.map((folder) => `tests/${folder}/**/*.test.ts`);
  const globalSetup = 'tests/support/global-setup.ts';
  return { test: { name, include, globalSetup, testTimeout: 90_000, hookTimeout: 90_000, ...options } };
}

/** They need nothing but Node either, and are apart only to keep `npm test` short. */
const background = [
  'tasks',
  'access',
  'trash',
  'runs',
  'names',
  'sites',
  'functions/{locks,members,services,task-tick,tasks}',
  'shared/{events,mesh,status}',
];

const storage = ['shared/blobs', 'system/storage'];

export default defineConfig({
  test: {
    // Most tests wait on other processes, so more workers than cores pay off.
    maxWorkers: 3,
    projects: [
      project('core', ['{cli,client,node,functions,watcher,shared}'], {
        exclude: [...background, ...storage].map((folder) => `tests/${folder}/**`),
        // Loading the libraries anew for each file would take a tenth of the run.
        isolate: false,
      }),
      project('background', background, { isolate: false }),
      project('linux', ['system/linux'], { isolate: false }),
      project('storage', storage, { hookTimeout: 600_000 }),
      project('windows', ['system/windows'], { hookTimeout: 300_000 }),
      project('browser', ['web']),
      project('package', ['library'], { hookTimeout: 300_000 }),
      project('monitoring', ['infra/monitoring']),
      project('containers', ['infra/containers'], {
        testTimeout: 600_000,
        hookTimeout: 600_000,
        globalSetup: [],
        // Containers get equal shares of the cores, so beside two more stacks a JVM needs minutes to start.
        fileParallelism: false,
      }),
      project('compatibility', ['system/compatibility'], { hookTimeout: 300_000 }),
      project('disks', ['system/disks'], { testTimeout: 240_000 }),
      project('load', ['system/load'], { testTimeout: 600_000, fileParallelism: false }),
      project('faults', ['system/faults/processes'], { testTimeout: 1_200_000 }),
      project('crashes', ['system/faults/in-process'], { testTimeout: 600_000 }),
      project('fuzz', ['system/fuzz'], { testTimeout: 600_000, execArgv: ['--max-old-space-size=256'] }),
      project('clusters', ['system/clusters'], { testTimeout: 240_000 }),
      project('integrations', ['system/integrations'], {
        testTimeout: 300_000,
        hookTimeout: 600_000,
        fileParallelism: false,
      }),
      project('fixture', [], { include: ['tests/support/make-fixture.ts'] }),
    ],
  },
});
