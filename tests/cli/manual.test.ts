import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { useNodes } from '../support/in-process.ts';
import { flagsPage, routesPage } from './reference.ts';

const [a] = useNodes('a');

test('the reference is up to date; `npm run docs` renews it', async () => {
  await expect(await flagsPage()).toMatchFileSnapshot('../../docs/flags.md');
  await expect(routesPage(a.context)).toMatchFileSnapshot('../../docs/routes.md');
});

const manual = readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? join('docs', name) : []));
const proseOf = (page) => readFileSync(page, 'utf8').replace(/^ *```.*?^ *```/gms, '');
const linksOf = (page) => proseOf(page).match(/(?<=\]\()(?!https?:)[^)]+/g) ?? [];

function anchorsOf(page) {
  const headings = proseOf(page).match(/(?<=^#+ ).*/gm);
  return headings.map((text) =>
    text
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

test('every link leads to a file, and to a heading that it has', () => {
  const broken = [...manual, 'README.md', 'CONTRIBUTING.md'].flatMap((page) =>
    linksOf(page).flatMap((link) => {
      const [path, anchor] = link.split('#');
      const target = path ? join(dirname(page), path) : page;
      return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});

test('the README lists every page', () => {
  expect(linksOf('README.md')).toEqual(expect.arrayContaining(manual));
});
