import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { expect, test, vi } from 'vitest';
import { limits, MiB } from '../../../shared/base/limits.ts';
import { FileHash } from '../../../shared/files/file-hash.ts';
import { crcMatches, pack, unpackInParallel } from '../../../shared/protocol/fragment.ts';
import { sha256 } from '../../support/files.ts';

const pieces = [1, 2, 3].map(() => randomBytes(100));
const whole = sha256(Buffer.concat(pieces));

/** As another process has it. */
async function otherFileHash() {
  vi.resetModules();
  return (await import('../../../shared/files/file-hash.ts')).FileHash;
}

function addOne(hash) {
  expect(hash.addIfIntact('id', [pack('id', hash.next, pieces[hash.next - 1])])).toBe(true);
  return hash;
}

test('a hash goes on in its process, also after a step that failed', async () => {
  const first = addOne(await FileHash.from(undefined, 300)).save();
  addOne(await FileHash.from(first, 300));
  const second = addOne(await FileHash.from(first, 300)).save();
  expect(second).toMatchObject({ next: 3, offset: 200 });
  expect(addOne(await FileHash.from(second, 300)).sha256()).toBe(whole);
});

test('in another process it starts over, once', async () => {
  const again = await (await otherFileHash()).from(addOne(await FileHash.from(undefined, 300)).save(), 300);
  expect(again).toMatchObject({ next: 1, offset: 0 });
  const resumed = await FileHash.from(addOne(addOne(again)).save(), 300);
  expect(resumed.next).toBe(3);
  expect(addOne(resumed).sha256()).toBe(whole);
});

test('that of a very large file never starts over', async () => {
  const size = limits.rereadBytes + 1;
  const resumed = await (await otherFileHash()).from(addOne(await FileHash.from(undefined, size)).save(), size);
  expect(resumed.next).toBe(2);
  expect(addOne(addOne(resumed)).sha256()).toBe(whole);
});

test.each([
  ['none', randomBytes(MiB)],
  ['br', Buffer.alloc(MiB, 'text')],
])('a fragment that is hashed in another thread must pass both checks, with codec %s', async (codec, plain) => {
  const [id, other] = ['a'.repeat(32), sha256('other')];
  const fragment = pack(id, 1, plain);
  expect(fragment.codec).toBe(codec);
  expect((await unpackInParallel(id, fragment))?.equals(plain)).toBe(true);
  expect(await unpackInParallel(id, { ...fragment, crc: crc32('other') })).toBeUndefined();
  const wrongHash = pack(id, 1, plain, other);
  expect(crcMatches(id, wrongHash)).toBe(true);
  expect(await unpackInParallel(id, wrongHash)).toBeUndefined();
});
