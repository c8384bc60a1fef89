import { spawnSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { tempFolder } from '../../support/files.ts';

export const rules = readFileSync('infra/alerts.yml', 'utf8');

export function expectAccepted(args, input) {
  const { error, status, stdout, stderr } = spawnSync('promtool', args, { input, encoding: 'utf8' });
  if (error) throw new Error("cannot run promtool, which is in Debian's prometheus package", { cause: error });
  expect(status, stdout + stderr).toBe(0);
}

/** JSON is YAML too. */
export function yamlFile(content) {
  const folder = tempFolder();
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'file.yml'), JSON.stringify(content));
  return join(folder, 'file.yml');
}
