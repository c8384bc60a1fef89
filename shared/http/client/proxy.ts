import type { Agent, AgentOptions } from 'node:http';
import { isIP } from 'node:net';
import * as v from 'valibot';
import { DropmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { isLoopback } from '../loopback.ts';
import { isInNetworks, Network } from '../networks.ts';

type Environment = Record<string, string | undefined>;

/** As for curl, the name in lower case comes first. Windows keeps the quotes of `set NAME="value"`. */
function variable(env: Environment, name: string): string {
  return (env[name.toLowerCase()] || env[name] || '').trim().replace(/^(["'])(.*)\1$/s, '$2');
}

/** An entry of NO_PROXY is a name with those below it, a start and a `*`, an address or a network. It may have a port. */
function excludes(entry: string, host: string, port: string): boolean {
  const [, name = entry, only = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (only !== port) return false;
  const network = name.replace(/[[\]]/g, '');
  if (name.endsWith('*')) return host.startsWith(name.slice(0, -1));
  if (v.is(Network, network)) return isInNetworks(host, [network]);
  return !isIP(host) && `.${host}`.endsWith(name.replace(/^\*?\.?/, '.').replace(/\.$/, ''));
}

/** The proxy that the environment names for a URL, if any. */
// biome-ignore lint/style/noProcessEnv: these are the conventions of the machine, and none of our settings
export function proxyFor(url: string, env: Environment = process.env): URL | undefined {
  const name = url.startsWith('https:') ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const setting = variable(env, name);
  if (!setting) return undefined;
  const { hostname, port, protocol } = new URL(url);
  const host = hostname.replace(/^\[|[\].]$/g, '');
  const entries = variable(env, 'NO_PROXY')
    .toLowerCase()
    .split(/[\s,;|]+/)
    .filter(Boolean);
  const ownPort = port || (protocol === 'https:' ? '443' : '80');
  if (isLoopback(host) || entries.some((entry) => excludes(entry.replace(/^https?:\/\/|\/$/g, ''), host, ownPort)))
    return undefined;
  const proxy = setting.includes('://') ? setting : `http://${setting}`;
  // Without the value, which may hold a password.
  if (!/^https?:\/\/[^/?#]+\/?$/i.test(proxy) || !URL.canParse(proxy))
    throw new DropmeshError(
      'bad_request',
      `${name} must read like http://host:3128, with a password's # / ? percent-encoded`,
    );
  return new URL(proxy);
}

/** The libraries are loaded only where there is a proxy. */
export async function agentThrough(proxy: URL, isSecure: boolean, options: AgentOptions): Promise<Agent> {
  if (!isSecure) return new (await import('http-proxy-agent')).default.HttpProxyAgent(proxy, options);
  const agent = new (await import('https-proxy-agent')).default.HttpsProxyAgent(proxy, options);
  const connect = agent.connect.bind(agent);
  // The library would wait for ever for the answer to its CONNECT. It opens its socket before it first awaits.
  agent.connect = (request, target) => {
    const patience = new AbortController();
    const timer = setTimeout(() => patience.abort(), limits.requestMs).unref();
    agent.connectOpts = { ...agent.connectOpts, signal: patience.signal } as typeof agent.connectOpts;
    return connect(request, target).finally(() => clearTimeout(timer));
  };
  return agent;
}
