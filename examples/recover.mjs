// Recovers files from a mongodump of one node and copies of its blobs, without dropmesh or a running MongoDB.
// It needs bsondump, which comes with mongodump, and only reads its sources. docs/storage.md has the format.
//
//   node recover.mjs DUMP OUT [--blobs FOLDER]... [--key FILE] [--prefix TEXT]
import { spawn } from 'node:child_process';
import { createDecipheriv, createHash, createHmac } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { brotliDecompressSync } from 'node:zlib';

const text = { type: 'string' };
const options = { blobs: { ...text, multiple: true }, key: text, prefix: text };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const [dump, out] = positionals;
if (!out) throw new Error('usage: node recover.mjs DUMP OUT [--blobs FOLDER]... [--key FILE] [--prefix TEXT]');
const key = values.key && Buffer.from(fs.readFileSync(values.key, 'utf8').trim(), 'hex');

function fromExtendedJson(_, value) {
  if (value?.$binary) return Buffer.from(value.$binary.base64, 'base64');
  const number = value?.$numberInt ?? value?.$numberLong ?? value?.$numberDouble;
  return number === undefined ? value : Number(number);
}

async function* documents(collection) {
  const child = spawn('bsondump', ['--quiet', join(dump, `${collection}.bson`)], { stdio: ['ignore', 'pipe', 2] });
  const closed = once(child, 'close');
  for await (const line of createInterface({ input: child.stdout })) yield JSON.parse(line, fromExtendedJson);
  if ((await closed)[0] !== 0) throw new Error(`bsondump cannot read ${collection}.bson in ${dump}`);
}

let storeId;
for await (const doc of documents('meta')) if (doc._id === 'store') storeId = doc.storeId;

const files = new Map();
for await (const file of documents('files'))
  if (file.state !== 'deleted' && file.filename.startsWith(values.prefix ?? ''))
    files.set(file._id, { ...file, timestamp: (file.restored ?? file).timestamp });
if (files.size === 0) throw new Error('the dump has no such file');

// The bytes that are in the dump wait in a scratch file, since they may not fit into memory.
if (fs.existsSync(out)) throw new Error(`${out} exists already: name a new folder`);
fs.mkdirSync(out);
const scratch = join(out, '.scratch');
fs.writeFileSync(scratch, '');
const inScratch = new Map();
function putAside(name, data) {
  inScratch.set(name, fs.statSync(scratch).size);
  fs.appendFileSync(scratch, data);
}

const fragments = new Map();
for await (const { _id, data, length, checksum, crc, codec, blob } of documents('fragments')) {
  if (!files.has(_id.slice(0, 32))) continue;
  const name = `${_id}:${checksum.slice(0, 16)}:${crc}`;
  fragments.set(_id, { name, length, checksum, codec, blob });
  if (data) putAside(name, data);
}
for await (const { _id, data } of documents('blobs')) if (files.has(_id.slice(0, 32))) putAside(_id, data);

function read(path, offset, length) {
  const [fd, bytes] = [fs.openSync(path), Buffer.alloc(length)];
  try {
    return bytes.subarray(0, fs.readSync(fd, bytes, 0, length, offset));
  } finally {
    fs.closeSync(fd);
  }
}

function storedBytes(id, index, { name, length, checksum, blob }) {
  if (!blob && !inScratch.has(name)) throw new Error(`the dump lacks the bytes of fragment ${index}`);
  if (!blob) return read(scratch, inScratch.get(name), length);
  const path = values.blobs?.map((folder) => join(folder, storeId, blob.key)).find(fs.existsSync);
  if (!path) throw new Error(`no --blobs folder has ${storeId}/${blob.key}`);
  if (!blob.encrypted) return read(path, blob.offset, length);
  if (!key) throw new Error('it is encrypted, and there is no --key');
  const bytes = read(path, blob.offset, 12 + length + 16);
  const fileKey = createHmac('sha256', key).update(id).digest();
  const decipher = createDecipheriv('aes-256-gcm', fileKey, bytes.subarray(0, 12), { authTagLength: 16 });
  decipher.setAAD(Buffer.from(`${index}:${checksum}`)).setAuthTag(bytes.subarray(-16));
  return Buffer.concat([decipher.update(bytes.subarray(12, -16)), decipher.final()]);
}

function assemble({ _id: id, total, manifest }, draft) {
  const whole = createHash('sha256');
  for (let index = 1; index <= total; index++) {
    const fragment = fragments.get(`${id}:${String(index).padStart(9, '0')}`);
    if (!fragment) throw new Error(`the dump lacks fragment ${index}`);
    const stored = storedBytes(id, index, fragment);
    const plain = fragment.codec === 'br' ? brotliDecompressSync(stored) : stored;
    if (createHash('sha256').update(plain).digest('hex') !== fragment.checksum)
      throw new Error(`fragment ${index} fails its SHA-256`);
    whole.update(plain);
    fs.appendFileSync(draft, plain, { flush: index === total });
  }
  if (manifest?.sha256 && whole.digest('hex') !== manifest.sha256) throw new Error('it fails its SHA-256');
  if (manifest?.mtime !== undefined) fs.utimesSync(draft, new Date(), new Date(manifest.mtime));
}

/** An older version gets its timestamp after its name. A name that cannot be a path gives way to the file's id. */
function publish({ _id: id, producer, filename, timestamp }, draft, isNewest) {
  const parts = `${producer}/${filename}${isNewest ? '' : `-${timestamp}`}`.split('/');
  let path = join(out, ...parts);
  try {
    if (parts.some((part) => /^\.{0,2}$|\\/.test(part)) || fs.existsSync(path)) throw new Error('no place');
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.renameSync(draft, path);
  } catch {
    path = join(out, id);
    fs.renameSync(draft, path);
  }
  return path;
}

const seen = new Set();
for (const file of [...files.values()].sort((a, b) => b.timestamp - a.timestamp)) {
  const [name, draft] = [JSON.stringify([file.producer, file.filename]), join(out, '.draft')];
  try {
    assemble(file, draft);
    console.log(name, publish(file, draft, !seen.has(name)));
  } catch (error) {
    console.error(`not recovered: ${file._id} ${name}: ${error.message}`);
    fs.rmSync(draft, { force: true });
    process.exitCode = 1;
  }
  seen.add(name);
}
fs.rmSync(scratch);
