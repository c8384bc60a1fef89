import { dirname, join } from 'node:path';
import { Mongod, withMongo } from '../../support/mongod.ts';
import { reservePort } from '../../support/ports.ts';
import { Process } from '../../support/process.ts';
import { until } from '../../support/wait.ts';

const hostOf = ({ port }) => `127.0.0.1:${port}`;

/** Runs `use` on one server's own database, whatever set or cluster it belongs to. */
export function directly(server, database, use) {
  return withMongo(`mongodb://${hostOf(server)}/${database}?directConnection=true`, use);
}

function admin(server, command) {
  return directly(server, 'admin', (db) => db.command(command));
}

export function primaryOf(members) {
  return until('a member is primary', async () => {
    for (const member of members.filter(({ alive }) => alive)) {
      if ((await admin(member, { hello: 1 })).isWritablePrimary) return member;
    }
  });
}

/** Real MongoDB servers, set up with the commands of docs/scaling.md. `close` ends them all. */
export class Cluster {
  #mongods = [];
  #routers = [];

  async replicaSet(name, size, args = []) {
    const start = async () => {
      const mongod = await Mongod.start(['--replSet', name, ...args]);
      this.#mongods.push(mongod);
      return mongod;
    };
    const members = await Promise.all(Array.from({ length: size }, start));
    await admin(members[0], {
      replSetInitiate: { _id: name, members: members.map((member, _id) => ({ _id, host: hostOf(member) })) },
    });
    const primary = await primaryOf(members);
    // A member that has just joined has no vote yet, and could not elect a successor.
    await until('every member votes', async () => {
      const status = await admin(primary, { replSetGetStatus: 1 });
      const { commitmentStatus } = await admin(primary, { replSetGetConfig: 1, commitmentStatus: true });
      return commitmentStatus && status.votingMembersCount === size;
    });
    return { name, members, hosts: members.map(hostOf).join(',') };
  }

  /** A config server, two shards of one member each, and a mongos. */
  async sharded() {
    const [config, ...shards] = await Promise.all([
      this.replicaSet('cfg', 1, ['--configsvr']),
      this.replicaSet('s1', 1, ['--shardsvr']),
      this.replicaSet('s2', 1, ['--shardsvr']),
    ]);
    const port = await reservePort();
    const args = ['--configdb', `cfg/${config.hosts}`, '--port', String(port), '--bind_ip', '127.0.0.1'];
    const mongos = new Process(join(dirname(config.members[0].command), 'mongos'), [...args, '--nounixsocket']);
    this.#routers.push(mongos.start());
    await until('mongos answers', () => admin({ port }, { ping: 1 }));
    for (const { name, hosts } of shards) await admin({ port }, { addShard: `${name}/${hosts}` });
    return { host: hostOf({ port }), shards: shards.map(({ members }) => members[0]) };
  }

  close() {
    return Promise.all([...this.#routers.map((mongos) => mongos.kill()), ...this.#mongods.map((one) => one.remove())]);
  }
}

export function shardStore(uri) {
  return withMongo(uri, async (db) => {
    for (const name of ['files', 'fragments', 'blobs']) {
      await db.collection(name).createIndex({ _id: 'hashed' });
      await db.admin().command({ shardCollection: `${db.databaseName}.${name}`, key: { _id: 'hashed' } });
    }
  });
}
