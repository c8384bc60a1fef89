import { defineConfig } from 'vitest/config';

function project(name, include, options = {}) {
  const globalSetup = 'tests/support/global-setup.ts';
  return {
    test: { name, include: [`tests/${include}`], globalSetup, testTimeout: 90_000, hookTimeout: 90_000, ...options },
  };
}

export default defineConfig({
  test: {
    // Most tests wait on other processes, so more workers than cores pay off.
    maxWorkers: 3,
    projects: [
      // Loading the libraries anew for each file would take a tenth of the run.
      project('core', '{unit,functions,watcher,mesh,durability,commands}/*.test.ts', { isolate: false }),
      project('background', '{services,tasks,events,verdicts}/*.test.ts', { isolate: false }),
      project('compatibility', 'compatibility/*.test.ts', { hookTimeout: 300_000 }),
      project('disks', 'disks/*.test.ts', { testTimeout: 240_000 }),
      project('browser', 'browser/*.test.ts'),
      project('load', 'load/*.test.ts', { testTimeout: 240_000, fileParallelism: false }),
      project('faults', 'faults/*.test.ts', { testTimeout: 600_000, maxConcurrency: 2 }),
      project('clusters', 'clusters/*.test.ts', { testTimeout: 240_000 }),
      project('containers', 'containers/*.test.ts', { testTimeout: 600_000, hookTimeout: 600_000, globalSetup: [] }),
      project('monitoring', 'monitoring/*.test.ts'),
      project('package', 'package/*.test.ts', { hookTimeout: 300_000 }),
      project('integrations', 'integrations/*.test.ts', {
        testTimeout: 300_000,
        hookTimeout: 600_000,
        fileParallelism: false,
      }),
      project('fixture', 'durability/make-fixture.ts'),
    ],
  },
});
