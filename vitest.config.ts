import { defineConfig } from 'vitest/config';

const shared = { testTimeout: 90_000, hookTimeout: 90_000, globalSetup: 'tests/support/global-setup.ts' };

export default defineConfig({
  test: {
    // Most tests wait on other processes, so more workers than cores pay off.
    maxWorkers: 3,
    projects: [
      { test: { ...shared, name: 'fixture', include: ['tests/durability/make-fixture.ts'] } },
      {
        test: {
          ...shared,
          name: 'faults',
          include: ['tests/faults/*.test.ts'],
          testTimeout: 600_000,
          maxConcurrency: 2,
        },
      },
      { test: { ...shared, name: 'core', include: ['tests/{unit,functions,watcher,mesh,durability}/**/*.test.ts'] } },
      { test: { ...shared, name: 'clusters', include: ['tests/clusters/*.test.ts'], testTimeout: 240_000 } },
      {
        test: {
          name: 'containers',
          include: ['tests/containers/*.test.ts'],
          testTimeout: 600_000,
          hookTimeout: 600_000,
        },
      },
    ],
  },
});
