import type { Client } from 'cassandra-driver';
import type { Lab } from '../lab.ts';

interface Server {
  url: string;
  address: string;
  client(): Client;
  remove(): Promise<void>;
}

/** The tests' code has no types, so it is loaded by a path that the type checker does not follow. */
export function fromTests<T>(path: string): Promise<T> {
  return import(`../../tests/${path}.ts`);
}

/** Gives the path of that commit's program. */
export async function buildRelease(commit: string): Promise<string> {
  const module = await fromTests<{ buildRelease(commit: string): string }>('system/compatibility/release');
  return module.buildRelease(commit);
}

/** A real server, as the integration tests start it. */
export async function startServer(lab: Lab, name: 'Cassandra' | 'Kafka' | 'OpenSearch'): Promise<Server> {
  const module = await fromTests<Record<typeof name, { start(): Promise<Server> }>>(
    `system/integrations/servers/${name.toLowerCase()}`,
  );
  const server = await module[name].start();
  lab.onClose(() => server.remove());
  return server;
}
