import * as v from 'valibot';
import { commands } from '../../cli/commands.ts';
import { factories } from '../../node/functions.ts';
import { patternOf } from '../../shared/http/server/app.ts';
import { routeGroups } from '../../shared/protocol/routes/index.ts';

// The manual's two pages that are made from the code.

const notice = '<!-- `npm run docs` writes this page. Change the code, and not the page. -->';
const code = (text) => `\`${text}\``;

/** Markdown would take a star for emphasis, and hide what stands in angle brackets. */
const plain = (text) => text.replace(/(`[^`]*`)|[*<]/g, (found, isCode) => isCode ?? `\\${found}`);

function table(heading, rows) {
  const lines = [heading, heading.map(() => '---'), ...rows];
  return lines.map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`).join('\n');
}

function rowOf(name, { short, value, help, flagOnly, ...flag }) {
  const term = code(`${short ? `-${short}, ` : ''}--${name}${value ? ` ${value}` : ''}`);
  const unset = v.is(flag.schema, undefined) ? '' : 'required';
  return [
    term,
    flag.default ? code(flag.default) : unset,
    plain(help) + (flagOnly ? '; never from the environment' : ''),
  ];
}

export async function flagsPage() {
  // `up` borrows most of its flags, so it comes after the commands that own them.
  const { up, node, watch, tick, ...others } = commands;
  const [sections, owners] = [[], new Map()];
  for (const [name, { load }] of Object.entries({ node, watch, tick, up, ...others })) {
    const { usage, about, flags } = (await load()).command.syntax;
    const [own, borrowed] = [[], {}];
    for (const [flag, definition] of Object.entries(flags)) {
      const row = rowOf(flag, definition);
      const owner = owners.get(row.join());
      if (owner) borrowed[owner] = [...(borrowed[owner] ?? []), code(`--${flag}`)];
      else owners.set(row.join(), name) && own.push(row);
    }
    sections.push(`## ${name}`, `\`\`\`\ndropmesh ${usage}\n\`\`\``, plain(about));
    if (own.length > 0) sections.push(table(['Flag', 'Default', 'Meaning'], own));
    for (const [owner, names] of Object.entries(borrowed))
      sections.push(`As for [\`${owner}\`](#${owner}): ${names.join(', ')}.`);
  }
  const summaries = Object.entries(commands).map(([name, { summary }]) => [`[\`${name}\`](#${name})`, summary]);
  const intro =
    '`dropmesh COMMAND --help` prints the same, with examples. [Configuration](configuration.md) has the forms of the\n' +
    'values, their bounds, and their names in the environment.';
  return `${['# Commands and flags', notice, intro, table(['Command', 'Job'], summaries), ...sections].join('\n\n')}\n`;
}

export function routesPage(context) {
  const served = Object.entries(factories).flatMap(([name, create]) =>
    create(context).routes.map((route) => ({ ...route, name })),
  );
  const functionOf = (route) => {
    const [pattern, method] = [patternOf(route), route.method.toUpperCase()];
    const isIt = ({ path }) =>
      path === pattern || (route.path.startsWith('/rpc/') && path.startsWith(pattern.split(':')[0]));
    return served.find((one) => one.method === method && isIt(one)).name;
  };
  const sections = Object.entries(routeGroups).flatMap(([group, routes]) => [
    `## ${group[0].toUpperCase()}${group.slice(1)}`,
    table(
      ['Route', 'Function', 'Right', 'Job', 'Query'],
      Object.values(routes).map((route) => [
        code(`${route.method.toUpperCase()} ${route.path}`),
        functionOf(route),
        route.right ?? 'none',
        plain(route.summary),
        route.query?.parameters.map(({ name }) => code(name)).join(', ') ?? '',
      ]),
    ),
  ]);
  const intro =
    'Every route of a node. [HTTP API](api.md) explains them, and `GET /openapi.json` has each parameter and reply.\n' +
    '"Function" is the name for `--functions`, and "Right" what a [key](access.md#keys) needs; `full` is the full token.';
  return `${['# Routes', notice, intro, ...sections].join('\n\n')}\n`;
}
