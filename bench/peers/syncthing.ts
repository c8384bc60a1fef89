import { randomUUID } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ofetch } from 'ofetch';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import { verifyFolders } from '../corpus.ts';
import { type Lab, run } from '../lab.ts';
import { type Rig, three } from './rig.ts';

interface Device {
  id: string;
  home: string;
  folder: string;
  /** The REST interface is on the next one. */
  port: number;
}

const apiKey = randomUUID();

/** Nothing leaves loopback: no discovery, relays, NAT, reporting or upgrades. */
const quietOptions = {
  globalAnnounceEnabled: false,
  localAnnounceEnabled: false,
  announceLANAddresses: false,
  relaysEnabled: false,
  natEnabled: false,
  stunKeepaliveStartS: 0,
  urAccepted: -1,
  crashReportingEnabled: false,
  autoUpgradeIntervalH: 0,
  startBrowser: false,
  setLowPriority: false,
  reconnectionIntervalS: 1,
};

function configOf(self: Device, others: Device[], watching: boolean): string {
  const options = { ...quietOptions, listenAddress: `tcp://127.0.0.1:${self.port}` };
  const devices = [self, ...others];
  return `<configuration version="51">
  <folder id="bench" path="${self.folder}" rescanIntervalS="3600" fsWatcherEnabled="${watching}" fsWatcherDelayS="10">
    ${devices.map(({ id }) => `<device id="${id}"/>`).join('')}
  </folder>
  ${devices.map(({ id, port }) => `<device id="${id}"><address>tcp://127.0.0.1:${port}</address></device>`).join('')}
  <gui enabled="true"><address>127.0.0.1:${self.port + 1}</address><apikey>${apiKey}</apikey></gui>
  <options>${Object.entries(options)
    .map(([name, value]) => `<${name}>${value}</${name}>`)
    .join('')}</options>
</configuration>`;
}

async function generate(lab: Lab, name: string): Promise<Device> {
  const home = lab.folder(name, 'home');
  await run('syncthing', ['generate', '--home', home, '--no-port-probing']);
  const { stdout } = await run('syncthing', ['device-id', '--home', home]);
  return { id: stdout.trim(), home, folder: lab.folder(name, 'files'), port: await reservePort(2) };
}

function rest<T>({ port }: Device, path: string, method = 'GET'): Promise<T> {
  return ofetch(`http://127.0.0.1:${port + 1}/rest${path}`, { method, headers: { 'x-api-key': apiKey }, retry: 0 });
}

async function holds(device: Device, files: number): Promise<boolean> {
  const status = await rest<{ localFiles: number; needTotalItems: number }>(device, '/db/status?folder=bench');
  return status.localFiles === files && status.needTotalItems === 0;
}

/** One source and three receivers. Unless it is `watching`, each scan is started by REST, with no delay. */
export async function startSyncthing(lab: Lab, watching = false): Promise<Rig> {
  const source = await generate(lab, 'source');
  const targets = await Promise.all(three.map((name) => generate(lab, name)));
  for (const device of [...targets, source]) {
    writeFileSync(join(device.home, 'config.xml'), configOf(device, device === source ? targets : [source], watching));
    const flags = ['--home', device.home, '--no-browser', '--no-restart', '--no-upgrade'];
    lab.start('syncthing', ['serve', ...flags], { STMONITORED: '1' });
    await until('Syncthing answers', () => holds(device, 0));
  }
  await until('Syncthing is connected', async () => {
    const completions = targets.map(({ id }) =>
      rest<{ remoteState: string }>(source, `/db/completion?folder=bench&device=${id}`),
    );
    return (await Promise.all(completions)).every(({ remoteState }) => remoteState === 'valid');
  });
  let files = 0;
  return {
    async copy({ folder, hashes }) {
      files += hashes.size;
      renameSync(folder, join(source.folder, basename(folder)));
      if (!watching) await rest(source, '/db/scan?folder=bench', 'POST');
      for (const target of targets) await until('Syncthing is done', () => holds(target, files), 3_600_000);
    },
    verify: (corpus) =>
      verifyFolders(
        corpus,
        targets.map(({ folder }) => join(folder, basename(corpus.folder))),
      ),
  };
}
