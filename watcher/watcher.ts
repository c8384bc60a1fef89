import { setMaxListeners } from 'node:events';
import type { DropmeshError } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { Alarm, pause } from '../shared/base/time.ts';
import type { Client } from '../shared/http/client/client.ts';
import { postRun } from '../shared/http/client/close-run.ts';
import { serviceClient } from '../shared/http/client/rpc.ts';
import { fileId } from '../shared/protocol/file.ts';
import { type Report, uploadsService } from '../shared/protocol/uploads-service.ts';
import type { Context } from './context.ts';
import type { FolderMetrics } from './metrics.ts';
import { Plan } from './plan.ts';
import { removeEmptyFolders } from './release/empty-folders.ts';
import { deletedReason, KeptCheck } from './release/kept.ts';
import { hold, Releaser } from './release/releaser.ts';
import { ReportSender, reportOf } from './report.ts';
import { FileEvents } from './scan/file-events.ts';
import { Inventory } from './scan/inventory.ts';
import { seesAllWriters } from './scan/writers.ts';
import { Nodes } from './send/nodes.ts';
import { RunCloser } from './send/run-closer.ts';
import { Sender } from './send/sender.ts';
import type { UploadResult } from './send/upload.ts';
import { Window } from './send/window.ts';
import { batchWire, hexWire } from './send/wire.ts';
import { Withdrawals } from './send/withdrawals.ts';
import type { Drop } from './state/drop.ts';
import { WatcherState } from './state/state.ts';
import { StateFolder } from './state/state-folder.ts';

/** The least time between two reports, and between two rounds of withdrawals. */
const roundPauseMs = 1000;

export interface Summary {
  /** Everything that the scans found has a receipt, and no check has failed since. */
  safe: boolean;
  report: Report;
}

interface Setup extends Pick<Context, 'options' | 'log'> {
  client: Client;
  metrics?: FolderMetrics;
}

/** Watches a folder until `stopping` aborts or, with `once`, until nothing more can be done. */
export async function watch(setup: Setup, stopping: AbortSignal): Promise<Summary> {
  const stateFolder = new StateFolder(setup.options.folder, setup.options.producer, setup.options.stateDir);
  try {
    await stateFolder.establish();
    return await new Watcher(stateFolder, setup).run(stopping);
  } finally {
    stateFolder.close();
  }
}

class Watcher {
  readonly #metrics: FolderMetrics | undefined;
  readonly #context: Context;
  readonly #fileEvents: FileEvents;
  readonly #releaser: Releaser;
  readonly #kept: KeptCheck;
  readonly #runs: RunCloser;
  readonly #sender: Sender;
  readonly #reports: ReportSender;
  readonly #withdrawals: Withdrawals;
  readonly #alarm = new Alarm();
  readonly #reportAlarm = new Alarm();
  readonly #end = new AbortController();
  #scanAt = 0;
  #crash: { error: unknown } | undefined;

  constructor(stateFolder: StateFolder, { options, client, log, metrics }: Setup) {
    const { signal } = this.#end;
    setMaxListeners(0, signal);
    const state = new WatcherState(stateFolder, options, log);
    const context: Context = {
      options,
      log,
      signal,
      stateFolder,
      state,
      inventory: new Inventory(stateFolder.root, options),
      nodes: new Nodes(options.nodes, log),
      window: new Window(options),
      wire: options.protocol === 'hex' ? hexWire(client) : batchWire(client, state, options.copies),
      uploads: (url) => serviceClient(uploadsService, (call, own) => client.call(url, call, own), { signal }),
      closeRun: (url, run, entries) => postRun(client, url, { ...run, copies: options.copies }, entries, signal),
      onTaken: (filename) => {
        context.inventory.files.delete(filename);
        this.#fileEvents.expect(filename);
      },
    };
    this.#context = context;
    this.#metrics = metrics;
    this.#fileEvents = new FileEvents(() => this.#wantScan(), log);
    this.#releaser = new Releaser(context, () => this.#alarm.ring());
    this.#kept = new KeptCheck(context);
    this.#runs = new RunCloser(context);
    this.#sender = new Sender(context, this.#onResults.bind(this), this.#stop.bind(this));
    this.#reports = new ReportSender(context);
    this.#withdrawals = new Withdrawals(context);
    metrics?.follow(() => this.#account());
  }

  #account(): Report {
    return reportOf(this.#context, this.#kept, this.#runs);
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
    const { state, stateFolder, inventory, options, log } = this.#context;
    if (stopping.aborted) this.#stop();
    stopping.addEventListener('abort', () => this.#stop());
    log.info(`watching ${stateFolder.root}`);
    if (!seesAllWriters())
      log.warn("other users' and containers' open files cannot be seen from here; see --settle and --marker");
    const helpers = [
      this.#repeat(0, () => this.#releaser.round()),
      this.#repeat(roundPauseMs, () => this.#report()),
      options.protocol !== 'hex' && this.#repeat(roundPauseMs, () => this.#withdrawals.round()),
      !options.once && this.#repeat(Math.min(options.rescanMs, limits.reportEveryMs), () => this.#runs.round()),
      this.#kept.isNeeded && !options.once && this.#repeat(0, () => this.#checkKept()),
    ];
    await this.#loop().catch((error) => this.#stop(error));
    this.#stop();
    await Promise.all([...helpers, this.#sender.idle(), this.#fileEvents.close()]);
    await state.sync();
    await this.#reports.send(this.#account(), true);
    if (this.#crash) throw this.#crash.error;
    const report = this.#account();
    const unsent = [...inventory.files.keys()].some((filename) => !state.inFolder.has(filename));
    const stored = [...state.drops].every((drop) => drop.record.receipt && !drop.problem && !drop.keptProblem);
    return {
      safe: stored && !unsent && this.#runs.isSettled && report.skipped === 0 && report.scanAgeMs !== null,
      report,
    };
  }

  /** Runs `round` until the watcher stops, with a pause before each. */
  async #repeat(pauseMs: number, round: () => Promise<void>): Promise<void> {
    const { signal } = this.#end;
    while (!signal.aborted) {
      if (pauseMs > 0) await pause(pauseMs, signal);
      if (!signal.aborted) await round().catch((error) => this.#stop(error));
    }
  }

  async #report(): Promise<void> {
    await this.#reports.send(this.#account(), false);
    await this.#reportAlarm.wait(performance.now() + limits.reportEveryMs, this.#end.signal);
  }

  async #checkKept(): Promise<void> {
    const startedAt = performance.now();
    const failure = await this.#kept.round();
    if (!failure) this.#reportAlarm.ring();
    // However many files there are, checking them takes at most a tenth of the time.
    const restMs = failure ? 0 : 9 * (performance.now() - startedAt);
    await pause(Math.max(restMs, Math.min(this.#context.options.rescanMs, limits.reportEveryMs)), this.#end.signal);
  }

  async #loop(): Promise<void> {
    const { options, inventory, state, stateFolder, signal } = this.#context;
    while (!signal.aborted) {
      const scanMs = !stateFolder.fault && performance.now() >= this.#scanAt ? await this.#scan() : 0;
      const startedAt = performance.now();
      this.#reportAlarm.ring();
      // Checked after the scan too: an unmounted folder looks empty, and must not be taken for that.
      const plan = stateFolder.fault ? undefined : new Plan(this.#context, this.#releaser);
      if (options.once && !plan?.unfinished) return this.#finish();
      if (!plan) {
        this.#scanAt = 0;
        await pause(limits.probeEveryMs, signal);
        continue;
      }
      if (plan.wantsScan) this.#wantScan();
      this.#sender.submit(plan.send);
      if (!options.once) this.#fileEvents.follow(stateFolder.root, inventory.folders, state.drops);
      // Scanning and planning take at most a tenth of the time. The least rest shrinks with --settle, to keep up with it.
      const restMs = Math.max(9 * (scanMs + performance.now() - startedAt), Math.min(options.settleMs / 10, 200));
      if (plan.hold.length > 0) await this.#hold(plan.hold);
      await pause(Math.min(restMs, options.rescanMs), signal);
      await this.#alarm.wait(Math.min(plan.wakeAt, this.#scanAt), signal);
    }
  }

  /** The last steps of --once. */
  async #finish(): Promise<void> {
    if (this.#kept.isNeeded) await this.#kept.lastRound();
    await this.#runs.round();
    if (this.#context.options.protocol !== 'hex') await this.#withdrawals.round();
    // For the folders that this run has emptied.
    if (this.#context.options.emptyFoldersMs === 0) await this.#scan();
  }

  async #scan(): Promise<number> {
    const { inventory, options, stateFolder } = this.#context;
    await stateFolder.establish();
    if (stateFolder.fault) return 0;
    this.#scanAt = performance.now() + options.rescanMs;
    const workedMs = await inventory.scan(this.#end.signal);
    if (options.once) inventory.keepToPresent();
    this.#fileEvents.forgetExpected();
    removeEmptyFolders(this.#context);
    return workedMs;
  }

  async #hold(drops: Drop[]): Promise<void> {
    await hold(this.#context, this.#releaser, drops);
    this.#alarm.ring();
  }

  async #onResults(results: Map<Drop, UploadResult>): Promise<void> {
    await this.#kept.vetoDeleted(results);
    await this.#runs.take(results);
    for (const [drop, result] of results) {
      if (typeof result === 'number') this.#onReceipt(drop, result);
      else this.#onFailure(drop, result);
    }
    await this.#hold([...results.keys()].filter((drop) => typeof results.get(drop) === 'number'));
  }

  #onReceipt(drop: Drop, copies: number): void {
    const { filename, stamp, receipt: earlier } = drop.record;
    drop.confirm();
    if (earlier) return;
    this.#context.log.info({ filename, id: fileId(drop.record), size: stamp.size, copies }, 'stored');
    this.#metrics?.stored(stamp.size);
  }

  #onFailure(drop: Drop, { code, message }: DropmeshError): void {
    const { state, inventory, options } = this.#context;
    const { filename, stamp, fragmentSize, receipt } = drop.record;
    drop.note({ busy: false });
    if (code === 'conflict' || (code === 'too_large' && fragmentSize !== options.fragmentSize))
      state.restart(drop, stamp, code === 'conflict');
    if (code === 'source_changed') {
      // The next plan sees the change and starts over; a scan sees what else became of the path.
      if (!drop.moved) inventory.refresh(filename);
      if (receipt) state.forget(drop);
      this.#wantScan();
      drop.postpone('waiting', message);
    } else if (code === 'deleted') drop.postpone('stuck', deletedReason, Number.POSITIVE_INFINITY);
    else drop.postpone('stuck', message);
  }
}
