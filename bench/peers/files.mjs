// What reading is measured against: Node sends a file from the disk, and checks nothing.
import { createReadStream } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';

const [folder, port] = process.argv.slice(2);

createServer(({ url }, reply) => {
  createReadStream(join(folder, basename(url)), { highWaterMark: 1024 * 1024 })
    .on('error', () => reply.writeHead(404).end())
    .pipe(reply);
}).listen(Number(port), '127.0.0.1');
