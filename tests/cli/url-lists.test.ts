import { expect, test } from 'vitest';
import { nodesFlag, spacedListOf, Text } from '../../cli/flags/flags.ts';
import { check } from '../../shared/base/values.ts';
import { NodeUrl as Url } from '../../shared/protocol/file.ts';

const { schema } = nodesFlag.nodes;

test.each([
  'http://one:7400,https://gate/nodes/b',
  'http://one:7400/,https://gate/nodes/b//',
  ' http://one:7400/ , https://gate/nodes/b/ ,',
  'http://one:7400 https://gate/nodes/b',
  'http://one:7400\r\nhttps://gate/nodes/b\r\n',
  'HTTP://One:7400,https://gate:443/nodes/b,http://one:7400/',
])('%j is the same two nodes', (text) => {
  expect(check(schema, text)).toEqual(['http://one:7400', 'https://gate/nodes/b']);
});

test.each(['one:7400', 'http://one:7400;http://two:7400', 'http://one: 7400', 'http://one:7400?x', ' , '])(
  '%j is refused',
  (text) => expect(() => check(schema, text)).toThrow(/must have (a URL|URLs such as)/),
);

test('spaces around one URL, or around the = of a peer, change nothing', () => {
  expect(check(Url, ' http://one:7400/\r')).toBe('http://one:7400');
  expect(check(spacedListOf(Text), 'a = http://one/ , b=http://two c= http://three')).toEqual([
    'a=http://one/',
    'b=http://two',
    'c=http://three',
  ]);
});
