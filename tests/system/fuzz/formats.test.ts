import { randomBytes } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import * as v from 'valibot';
import { afterAll, expect } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { ratesAt, Timetable } from '../../../shared/base/timetable.ts';
import { Cipher } from '../../../shared/blobs/cipher.ts';
import { openFolder } from '../../../shared/blobs/folder.ts';
import { decodeItems, encodeBatch } from '../../../shared/protocol/batch.ts';
import { forFile, unpack, unpackIfIntact, verifyPart } from '../../../shared/protocol/fragment.ts';
import { decodeHexEnvelope } from '../../../shared/protocol/json-fragment.ts';
import { decodeList, encodeList } from '../../../shared/runs/list.ts';
import { readBytes } from '../../../shared/store/bytes.ts';
import { fragmentKey, fragmentKeysIn, newBlobName } from '../../../shared/store/keys.ts';
import { sha256, tempFolder } from '../../support/files.ts';
import { envelope, md5, Sample } from '../../support/sample.ts';
import { byteChanges, fuzz, jsonChanges, unlessRefused } from './fuzz.ts';

// The second piece compresses.
const files = Array.from({ length: 2 }, () => new Sample({ pieces: [randomBytes(30), Buffer.alloc(20_000, 'text')] }));
const [file] = files;
const [, header, ...data] = encodeBatch(files.map((one) => one.whole()));

/** With the right length and CRC, so that a changed header is read. */
function sealed(header) {
  const preamble = Buffer.from('DMB\x01........');
  preamble.writeUInt32BE(header.length, 4);
  preamble.writeUInt32BE(crc32(header), 8);
  return Buffer.concat([preamble, header, ...data]);
}

async function takenFrom(batch) {
  const items = await unlessRefused(() => decodeItems(batch, limits.fragmentBytes, verifyPart));
  return items?.filter((item) => !item.error) ?? [];
}

fuzz('a damaged batch gives the files that were sent, or none', byteChanges, async (change) => {
  const parts = await takenFrom(change(sealed(header)));
  for (const part of parts) expect(part).toEqual(files.find(({ id }) => id === part.id).whole());
  return parts.length === 2;
});

fuzz('a batch with any header gives only the bytes that its files have', jsonChanges, async (change) => {
  const parts = await takenFrom(sealed(Buffer.from(change(JSON.parse(header)))));
  for (const { id, fragments } of parts)
    for (const fragment of fragments)
      expect(sha256(unpack(fragment))).toBe(sha256(files.find((one) => one.id === id).pieces[fragment.index - 1]));
  return parts.length === 2;
});

const envelopes = fc.oneof(
  byteChanges.map((change) => change(Buffer.from(envelope(file.json(1)).body))),
  byteChanges.map((change) => Buffer.from(envelope(change(Buffer.from(file.json(1)))).body)),
  jsonChanges.map((change) => Buffer.from(envelope(change(JSON.parse(file.json(1)))).body)),
);

fuzz('a hex envelope gives the bytes of its checksum, or none', envelopes, async (body) => {
  const part = await unlessRefused(() => decodeHexEnvelope(body, md5(body)));
  if (!part) return false;
  expect(unpack(part.fragments[0])).toEqual(file.pieces[0]);
  expect(await takenFrom(Buffer.concat(encodeBatch([part]))), 'it can be passed on').toHaveLength(1);
  return true;
});

const folder = tempFolder();
afterAll(() => rmSync(folder, { recursive: true }));

fuzz('a damaged blob gives the bytes that were stored, or none', fc.tuple(byteChanges, fc.boolean()), async (input) => {
  const [change, encrypted] = input;
  const [{ id, fragments }, cipher] = [file.whole(), new Cipher(Buffer.alloc(32))];
  const pieces = fragments.map((one) => (encrypted ? Buffer.concat(cipher.encrypt(id, one, one.data)) : one.data));
  writeFileSync(join(folder, 'blob'), change(Buffer.concat(pieces)));
  const records = fragments.map(({ index, checksum, crc, data: { length } }, i) => {
    const blob = { key: 'blob', offset: i * pieces[0].length, encrypted };
    return { _id: fragmentKey(id, index), checksum, crc, length, blob };
  });
  const found = await unlessRefused(() => readBytes({ blobs: openFolder(folder).blobsOf(''), cipher }, records));
  const intact = fragments.filter((fragment, i) => {
    const data = found.get(records[i]._id);
    // With a CRC that fits, so that the codec meets the damage too.
    const plain = data && unpackIfIntact(id, forFile(id, { ...fragment, data }));
    if (plain) expect(sha256(plain)).toBe(sha256(file.pieces[i]));
    return plain;
  });
  return intact.length === 2;
});

const blobName = Buffer.from(newBlobName(fragmentKey(file.id, 7), 3, new Date(1e12)));

fuzz("any name in a blob folder stands for a few of one file's fragments, or none", byteChanges, async (change) => {
  const name = change(blobName).toString();
  const keys = await unlessRefused(() => fragmentKeysIn(name));
  expect(keys.length).toBeLessThanOrEqual(limits.batchFragments);
  expect(keys.filter((key) => !name.includes(key.split(':')[0]))).toEqual([]);
  return keys.length > 0;
});

const entries = ['DONE', 'a', 'b/é\n'].map((path) => ({ path, id: file.id, size: 7, sha256: file.sha256 }));
const list = encodeList(entries, ['empty'], 2);
const listLines = String(list).trim().split('\n');
const lists = fc.oneof(
  byteChanges.map((change) => change(list)),
  fc.tuple(jsonChanges, fc.nat(listLines.length - 1)).map(([change, at]) => {
    return Buffer.from(listLines.map((line, i) => `${i === at ? change(JSON.parse(line)) : line}\n`).join(''));
  }),
);

fuzz("a run's list has the files that its header counts, or is refused", lists, async (bytes) => {
  const pieces = Readable.from([bytes.subarray(0, 100), bytes.subarray(100)]);
  const pages = await unlessRefused(() => Readable.from(decodeList(pieces, bytes.length, 0, 2)).toArray());
  if (!pages) return false;
  const found = pages.flatMap((page) => page.files);
  const size = found.reduce((sum, entry) => sum + entry.size, 0);
  expect(pages[0].header).toMatchObject({ files: found.length, size });
  expect(found.filter(({ path }) => path.split('/').some((part) => ['', '.', '..'].includes(part)))).toEqual([]);
  return true;
});

const words = ['Mon', 'sunday', '-', ',', ':', ' ', ';', '0', '08', '23', '60', '.', '512', 'KiB', 'M', 'off', '/s'];
const timetables = fc.oneof(
  fc.array(fc.constantFrom(...words, '08:00,1M', '9'.repeat(400), ' '.repeat(3000))).map((parts) => parts.join('')),
  byteChanges.map((change) => change(Buffer.from('Mon-08:00,512KiB:1M 19:00,off')).toString()),
);

fuzz(
  'a timetable has a rate for every moment, or is refused',
  fc.tuple(timetables, fc.date()),
  async ([text, date]) => {
    const { success, output, issues } = await unlessRefused(() => v.safeParse(Timetable, text));
    if (!success) return void expect(issues[0].message).toMatch(/^must /);
    const { up, down } = ratesAt(output, date);
    expect(Math.min(up, down)).toBeGreaterThanOrEqual(1024);
    expect(output.filter(({ from }, i) => from < (output[i - 1]?.from ?? 0) || from >= 7 * 24 * 60)).toEqual([]);
    return true;
  },
);
