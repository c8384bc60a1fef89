import picomatch from 'picomatch';

/** The names under which common programs write a file before they rename it. */
export const temporaryNames = [
  '*.{tmp,temp,part,partial,filepart,crdownload,download}',
  '~$*', // Microsoft Office
  '.~lock.*#', // LibreOffice
  '.*.??????', // rsync
  '.*.*.*', // rsync and others: a dot, the final name, a random suffix
  '.*.sw[a-p]', // Vim
  '.{nfs,fuse_hidden,pureftpd-upload.,in.}*',
];

/** A pattern with a slash is matched against the path below the drop folder, any other against a single name. */
export function ignoreMatcher(patterns: string[]): (filename: string, name: string) => boolean {
  const matcher = (some: string[]): ((text: string) => boolean) => {
    const rules = some.map((pattern) => picomatch.makeRe(pattern, { dot: true, flags: 'is', windows: false }));
    return (text) => rules.some((rule) => rule.test(text));
  };
  const trimmed = patterns.map((pattern) => pattern.replace(/\/$/, '')).filter(Boolean);
  const byPath = matcher(trimmed.filter((pattern) => pattern.includes('/')));
  const byName = matcher(trimmed.filter((pattern) => !pattern.includes('/')));
  return (filename, name) => byName(name) || byPath(filename);
}
