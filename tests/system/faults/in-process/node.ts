import { MongoNetworkError } from 'mongodb';
import { pino } from 'pino';
import { collectionsOf, core } from '../../../../shared/store/collections.ts';
import { token } from '../../../access/support.ts';
import { Api } from '../../../support/api.ts';
import { InProcessNode } from '../../../support/in-process.ts';
import { week } from '../../../trash/support.ts';

const collectionWrites = /^(insert|update|replace|delete|bulkWrite|findOneAnd)/;

/** The object, with those of its members in place that `change` has another for. */
function altered(target, change) {
  return new Proxy(target, {
    get(_, name) {
      const member = typeof target[name] === 'function' ? target[name].bind(target) : target[name];
      return (typeof name === 'string' && change(name, member)) || member;
    },
  });
}

export function outage() {
  return new MongoNetworkError('as the test says');
}

/** A node whose every write, to MongoDB, a folder or a bucket, goes through `onWrite`, and that can crash between two. */
export class FaultyNode extends InProcessNode {
  /** Gets what is written to, and a function that does the write. */
  onWrite = undefined;
  /** What it has logged as errors, which only a fault in its own code is. */
  bugs = [];
  hot = 'mongo';
  places = {};
  /** More for `configure`. */
  settings = {};
  disks = [{}];
  parts = [this, ...this.disks];
  #dead = false;
  #requests = new Set();
  #wrapped = new WeakSet();

  constructor(name) {
    super(name);
    this.request = (path, init) => new Api(this.url, { token }).request(path, init);
  }

  async configure() {
    const { key, coldAfterMs, ...settings } = this.settings;
    const cold = this.places.cold && { target: this.places.cold.target, afterMs: coldAfterMs };
    const blobs = { target: this.places[this.hot]?.target ?? 'mongo', key, cold };
    const log = pino({ level: 'error' }, { write: (line) => this.bugs.push(line) });
    await super.configure({ access: { token }, trashMs: week, blobs, log, ...settings });
    if (!this.#wrapped.has(this.database)) this.#wrapDatabase(this.database);
    const { fetch } = this.app;
    this.app.fetch = (...args) => {
      const request = Promise.resolve(fetch(...args)).finally(() => this.#requests.delete(request));
      this.#requests.add(request);
      return request;
    };
  }

  #wrapDatabase(database) {
    const open = database.open.bind(database);
    this.#wrapped.add(database);
    database.open = async (timeoutMs) => {
      if (this.#dead) throw outage();
      const store = await open(timeoutMs);
      // The first `open` calls itself.
      if (this.#wrapped.has(store)) return store;
      this.#wrapped.add(store);
      const blobs = altered(store.blobs, (name, to) => name === 'to' && ((target) => this.#wrapPlace(to(target))));
      return Object.assign(store, { [core]: collectionsOf(this.#wrapDb(store[core].db)), blobs });
    };
  }

  #wrapDb(db) {
    const wrapCollection = (collection) =>
      altered(collection, (name, member) =>
        name === 'db' ? wrapped : collectionWrites.test(name) && this.#guarded(collection.collectionName, member),
      );
    const wrapped = altered(db, (name, member) => {
      if (name === 'collection') return (...args) => wrapCollection(member(...args));
      if (name === 'command')
        return (order, options) => (order.insert ? this.#guarded(order.insert, member) : member)(order, options);
    });
    return wrapped;
  }

  #wrapPlace(watched) {
    if (this.#wrapped.has(watched)) return watched;
    this.#wrapped.add(watched);
    const call = watched.call.bind(watched);
    const wrapBlobs = (blobs) =>
      altered(blobs, (name, member) => ['write', 'remove'].includes(name) && this.#guarded('place', member));
    const wrap = (place) => altered(place, (name, of) => name === 'blobsOf' && ((storeId) => wrapBlobs(of(storeId))));
    watched.call = (work, timeoutMs) => call((place) => work(wrap(place)), timeoutMs);
    return watched;
  }

  #guarded(what, write) {
    return async (...args) => {
      const alive = () => (this.#dead ? Promise.reject(outage()) : write(...args));
      const result = await (this.onWrite && !this.#dead ? this.onWrite(what, alive) : alive());
      if (this.#dead) throw outage();
      return result;
    };
  }

  /** From now on it writes nothing and answers nobody. */
  crash() {
    this.#dead = true;
    this.down = true;
    this.server.closeAllConnections();
  }

  /** Resolves once all that ran at the crash has ended. */
  async dead() {
    await Promise.allSettled(this.#requests);
    await this.context.audit.flush();
  }

  /** Like a new process, once the leases of the last have run out. */
  async recover() {
    await this.dead();
    await this.db.collection('leases').updateMany({}, { $set: { expiresAt: new Date(0) } });
    await this.configure();
    this.#dead = false;
    this.down = false;
  }

  tick() {
    return super.tick(token);
  }

  withStore(use) {
    return use(this.db);
  }
}
