import { setMaxListeners } from 'node:events';
import { Alarm, pause } from '../shared/base/alarm.ts';
import type { DropmeshError } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import type { Logger } from '../shared/base/log.ts';
import type { Client } from '../shared/http/client/client.ts';
import { serviceClient } from '../shared/http/client/rpc.ts';
import { fileId } from '../shared/protocol/file.ts';
import { type Report, uploadsService } from '../shared/protocol/uploads-service.ts';
import type { WatcherMetrics } from './metrics.ts';
import type { WatcherOptions } from './options.ts';
import { Plan, type Scene } from './plan.ts';
import { deletedReason, KeptCheck } from './release/kept.ts';
import { Releaser } from './release/releaser.ts';
import { reportOf } from './report.ts';
import { Reporter } from './report-sender.ts';
import { Hints } from './scan/file-events.ts';
import { Inventory } from './scan/inventory.ts';
import { seesAllWriters } from './scan/writers.ts';
import { Nodes } from './send/nodes.ts';
import { Sender } from './send/sender.ts';
import type { Uplink, Verdict } from './send/upload.ts';
import { createPacer, Window } from './send/window.ts';
import { batchWire, hexWire } from './send/wire.ts';
import { Withdrawals } from './send/withdrawals.ts';
import type { Drop } from './state/drop.ts';
import { Ledger } from './state/state.ts';
import { Home } from './state/state-folder.ts';

export interface Summary {
  /** Everything that the scans found has a receipt, and no check has failed since. */
  safe: boolean;
  report: Report;
}

/** Watches a folder until `stopping` aborts or, with `once`, until nothing more can be done. */
export async function watch(
  options: WatcherOptions,
  client: Client,
  log: Logger,
  stopping: AbortSignal,
  metrics?: WatcherMetrics,
): Promise<Summary> {
  const home = new Home(options.folder, options.producer);
  try {
    await home.establish();
    return await new Watcher(home, options, client, log, metrics).run(stopping);
  } finally {
    home.close();
  }
}

class Watcher {
  readonly #home: Home;
  readonly #log: Logger;
  readonly #metrics: WatcherMetrics | undefined;
  readonly #scene: Scene;
  readonly #hints: Hints;
  readonly #sender: Sender;
  readonly #reporter: Reporter;
  readonly #withdrawals: Withdrawals;
  readonly #alarm = new Alarm();
  readonly #end = new AbortController();
  #scanAt = 0;
  #crash: { error: unknown } | undefined;

  constructor(home: Home, options: WatcherOptions, client: Client, log: Logger, metrics?: WatcherMetrics) {
    this.#home = home;
    this.#log = log;
    this.#metrics = metrics;
    setMaxListeners(0, this.#end.signal);
    const ledger = new Ledger(home, options, log);
    const inventory = new Inventory(home.root, options);
    const uplink: Uplink = {
      ledger,
      nodes: new Nodes(options.nodes, log),
      window: new Window(options),
      wire: options.protocol === 'hex' ? hexWire(client) : batchWire(client, ledger, options.copies),
      uploads: (url) =>
        serviceClient(uploadsService, (call, own) => client.call(url, call, own), { signal: this.#end.signal }),
      pacer: options.bytesPerSecond ? createPacer(options.bytesPerSecond) : undefined,
      signal: this.#end.signal,
    };
    this.#hints = new Hints(() => this.#wantScan(), log);
    const releaser = new Releaser(uplink, home, options, log, {
      leaving: ({ record: { filename } }) => {
        inventory.files.delete(filename);
        this.#hints.expect(filename);
      },
      changed: () => this.#alarm.ring(),
    });
    const kept = new KeptCheck(uplink, options, () => this.#reporter.nudge());
    this.#scene = { root: home.root, options, inventory, ledger, releaser, kept };
    this.#sender = new Sender(
      uplink,
      (verdicts) => this.#onVerdicts(verdicts),
      (error) => this.#stop(error),
    );
    this.#reporter = new Reporter(uplink, home.root, options, log, () => reportOf(this.#scene, home.fault));
    this.#withdrawals = new Withdrawals(uplink, log);
    metrics?.follow(() => reportOf(this.#scene, home.fault));
  }

  /** An error that nothing expected ends the watcher: its state is safe to start again from. */
  #stop(error?: unknown): void {
    if (error !== undefined && !this.#end.signal.aborted) this.#crash = { error };
    this.#end.abort();
  }

  #wantScan(): void {
    this.#scanAt = 0;
    this.#alarm.ring();
  }

  async run(stopping: AbortSignal): Promise<Summary> {
    const { ledger, releaser, inventory, root, options, kept } = this.#scene;
    if (stopping.aborted) this.#stop();
    stopping.addEventListener('abort', () => this.#stop());
    this.#log.info(`watching ${root}`);
    if (!seesAllWriters())
      this.#log.warn("other users' and containers' open files cannot be seen from here; see --settle and --marker");
    const loops = [
      releaser,
      this.#reporter,
      ...(options.protocol === 'hex' ? [] : [this.#withdrawals]),
      ...(options.once ? [] : [kept]),
    ];
    const helpers = loops.map((loop) => loop.run().catch((error) => this.#stop(error)));
    await this.#loop().then(
      () => this.#stop(),
      (error) => this.#stop(error),
    );
    await Promise.all([...helpers, this.#sender.idle(), this.#hints.close()]);
    await ledger.sync();
    await this.#reporter.tell(true);
    if (this.#crash) throw this.#crash.error;
    const report = reportOf(this.#scene, this.#home.fault);
    const unsent = [...inventory.files.keys()].some((filename) => !ledger.inFolder.has(filename));
    const stored = [...ledger.drops].every((drop) => drop.record.receipt && !drop.problem && !drop.doubt);
    return { safe: stored && !unsent && report.skipped === 0 && report.scanAgeMs !== null, report };
  }

  async #loop(): Promise<void> {
    const { root, options, inventory, ledger, releaser } = this.#scene;
    const { signal } = this.#end;
    while (!signal.aborted) {
      const scanMs = !this.#home.fault && performance.now() >= this.#scanAt ? await this.#scan() : 0;
      const startedAt = performance.now();
      this.#reporter.nudge();
      // Checked after the scan too: an unmounted folder looks empty, and must not be taken for that.
      const plan = this.#home.fault ? undefined : new Plan(this.#scene);
      if (options.once && !plan?.unfinished) return this.#finish();
      if (!plan) {
        this.#scanAt = 0;
        await pause(limits.probeEveryMs, signal);
        continue;
      }
      if (plan.wantsScan) this.#wantScan();
      this.#sender.submit(plan.send);
      if (!options.once) this.#hints.follow(root, inventory.folders, ledger.drops);
      // A large or busy folder gets a tenth of the time, and a short settle a quick answer.
      const restMs = Math.max(9 * (scanMs + performance.now() - startedAt), Math.min(options.settleMs / 10, 200));
      if (plan.hold.length > 0) await releaser.hold(plan.hold).then(() => this.#alarm.ring());
      await pause(Math.min(restMs, options.rescanMs), signal);
      await this.#alarm.wait(Math.min(plan.wakeAt, this.#scanAt), signal);
    }
  }

  /** The last steps of --once. */
  async #finish(): Promise<void> {
    const { kept, options } = this.#scene;
    if (kept.isNeeded) await kept.round();
    if (options.protocol !== 'hex') await this.#withdrawals.round();
  }

  async #scan(): Promise<number> {
    const { inventory, options } = this.#scene;
    await this.#home.establish();
    this.#scanAt = performance.now() + options.rescanMs;
    const workedMs = await inventory.scan(this.#end.signal);
    if (options.once) inventory.only ??= new Set(inventory.files.keys());
    this.#hints.forgetExpected();
    return workedMs;
  }

  async #onVerdicts(verdicts: Map<Drop, Verdict>): Promise<void> {
    const stored: Drop[] = [];
    await this.#scene.kept.vetoDeleted(verdicts);
    for (const [drop, verdict] of verdicts) {
      if (typeof verdict !== 'number') {
        this.#onFailure(drop, verdict);
        continue;
      }
      const { record } = Object.assign(drop, { failures: 0, problem: undefined, confirmed: true });
      stored.push(drop);
      if (record.receipt) continue;
      record.receipt = drop.manifest;
      this.#log.info(
        { filename: record.filename, id: fileId(record), size: record.stamp.size, copies: verdict },
        'stored',
      );
      this.#metrics?.stored(record.stamp.size);
    }
    await this.#scene.releaser.hold(stored);
    this.#alarm.ring();
  }

  #onFailure(drop: Drop, { code, message }: DropmeshError): void {
    const { ledger, inventory, options } = this.#scene;
    const { filename, stamp, fragmentSize, receipt } = drop.record;
    drop.busy = false;
    if (code === 'conflict' || (code === 'too_large' && fragmentSize !== options.fragmentSize))
      ledger.restart(drop, stamp, code === 'conflict');
    if (code === 'source_changed') {
      // The next plan sees the change and starts over; a scan sees what else became of the path.
      if (!drop.moved) inventory.refresh(filename);
      if (receipt) ledger.forget(drop);
      this.#wantScan();
      ledger.postpone(drop, message, 'waiting');
    } else if (code === 'deleted') {
      ledger.postpone(drop, deletedReason);
      drop.dueAt = Number.POSITIVE_INFINITY;
    } else ledger.postpone(drop, message);
  }
}
