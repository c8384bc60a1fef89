import which from 'which';
import type { Member } from './mesh.ts';

interface Setup {
  dir: string;
  drop: string;
  keep: boolean;
  token?: string;
}

/** How to call this program from another terminal, whose PATH lacks the folders that npm added to ours. */
function programName(): string {
  const found = which.sync('dropmesh', { nothrow: true });
  if (!found) return `node ${process.argv[1]}`;
  return found.includes('node_modules') ? 'npx dropmesh' : 'dropmesh';
}

export function welcome(members: Member[], { dir, drop, keep, token }: Setup): string {
  const [first] = members;
  const program = programName();
  const url = first?.port === 7400 ? '' : ` --url ${first?.url}`;
  const access = token
    ? "The commands need DROPMESH_TOKEN set. It is the console's password too, with any name.\n"
    : '';
  const s3 = first?.s3Port ? `\n  S3, read-only   http://127.0.0.1:${first.s3Port}` : '';
  return `
dropmesh is up. Ctrl-C stops it.

  Drop files in   ${drop}
  The console     ${first?.url}/
  Browse them     ${first?.url}/tree/${s3}
  List them       ${program} ls${url}
  Get one back    ${program} get NAME${url}
  See the status  ${program} status${url}
  Nodes           ${members.map((member) => `${member.name} ${member.url}`).join(', ')}
  Data            ${dir}

${access}Originals are ${keep ? 'kept, as --keep asks' : 'removed from the drop folder once they are stored'}.
All copies share this machine, so they are no safer than its disk.
`;
}
