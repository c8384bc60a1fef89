import { BlockList, isIP } from 'node:net';
import * as v from 'valibot';

function familyOf(address: string): 'ipv4' | 'ipv6' {
  return isIP(address) === 6 ? 'ipv6' : 'ipv4';
}

function isNetwork(text: string): boolean {
  const [, address = '', bits = '0'] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  return isIP(address) !== 0 && Number(bits) <= (isIP(address) === 6 ? 128 : 32);
}

export const Network = v.pipe(v.string(), v.check(isNetwork, 'must be an address, or a network such as 10.1.0.0/16'));

/** Whether an address is in one of these checked networks. */
export function isInNetworks(address: string, networks: string[]): boolean {
  const list = new BlockList();
  for (const [start = '', bits] of networks.map((network) => network.split('/')))
    if (bits) list.addSubnet(start, Number(bits), familyOf(start));
    else list.addAddress(start, familyOf(start));
  return isIP(address) !== 0 && list.check(address, familyOf(address));
}
