import { execFileSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { run, textFile, treeOf, workFolder } from '../../cli/support.ts';
import { clientOf } from '../../functions/services/support.ts';
import { dropFile, heldIn } from '../../support/files.ts';
import { useNodes } from '../../support/in-process.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { finish, runTask } from '../../tasks/support.ts';
import { Disk } from './disk.ts';

const [a] = useNodes('a');

/** Makes fsync fail on folders, as it does on some network file systems, and leaves a sign that it has. */
const shim = `
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int fd) {
  struct stat entry;
  if (fstat(fd, &entry) != 0 || !S_ISDIR(entry.st_mode)) return syscall(SYS_fsync, fd);
  write(2, "EINVAL given\\n", 13);
  errno = EINVAL;
  return -1;
}`;

test('the watcher, get and export work where a folder cannot be synced', async () => {
  const work = workFolder();
  execFileSync('cc', ['-shared', '-fPIC', '-x', 'c', '-o', join(work, 'shim.so'), '-'], { input: shim });
  writeFileSync(join(work, 'config.json'), JSON.stringify({ tasks: { folders: { out: join(work, 'out') } } }));
  const env = { LD_PRELOAD: join(work, 'shim.so'), UV_USE_IO_URING: '0' };
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], {
    env,
    flags: ['--config', join(work, 'config.json')],
  });
  onTestFinished(() => mesh.close());
  const [[node], folder] = [mesh.nodes, mesh.folder()];

  dropFile(folder, 'f', 'bytes');
  const watcher = mesh.watch(folder, { once: true });
  expect([await watcher.exited, heldIn(folder), watcher.logs.filter(({ msg }) => /state/.test(msg))]).toEqual([
    0,
    [],
    [],
  ]);
  const got = await run(node, ['get', 'f', '-o', join(work, 'got/')], { env });
  expect([got.code, treeOf(join(work, 'got'))]).toEqual([0, { f: 'bytes' }]);
  expect(await runTask(node, 'export')).toMatchObject({ outcomes: { written: 1 }, failed: 0 });
  for (const output of [watcher.output, got.err, node.process.output]) expect(output).toContain('EINVAL given');
});

test('an export writes nothing into a bare mount point, and goes on when the disk is back', async () => {
  const disk = new Disk();
  await a.configure({ tasks: { folders: { out: disk.path } } });
  a.context.log.level = 'silent';
  await a.store(textFile('first'));
  await runTask(a, 'export');
  disk.unmount();
  await a.store(textFile('second'));
  const task = await clientOf(a).startTask({ type: 'export' });
  await a.taskTick();
  expect([(await a.json(`/tasks/${task.id}`)).error, readdirSync(disk.path)]).toEqual([
    expect.stringContaining('nothing is mounted'),
    [],
  ]);
  disk.mount();
  expect((await finish(a, task)).outcomes).toEqual({ unchanged: 1, written: 1 });
});
