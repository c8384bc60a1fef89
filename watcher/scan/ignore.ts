import { closeSync, constants, openSync, readSync } from 'node:fs';
import { basename, resolve, sep } from 'node:path';
import picomatch from 'picomatch';
import * as v from 'valibot';

function without(mistake: RegExp, rule: string): v.CheckAction<string, string> {
  return v.check((pattern) => !mistake.test(pattern), rule);
}

/** A pattern that can match nothing is refused: the files that it was to keep in the folder would be taken. */
export const IgnorePattern = v.pipe(
  v.string(),
  without(/^["']|["']$/, 'must not have quotes as a part of a pattern'),
  without(/\\\w|\w\\\*|\\$/, 'must have / between folders, not a backslash'),
  without(/(^|\/)\.\.(\/|$)|^~\//, 'must name paths below the drop folder, without .. or ~'),
  without(/\*[^(]*\w(\s+|\s*[;|]\s*)\*\./, 'must have commas between its patterns'),
);

/** The names under which common programs write a file before they rename it. */
export const temporaryNames = [
  '*.{tmp,temp,part,partial,filepart,crdownload,download,opdownload}',
  '{.~tmp~,.rsync-partial}', // rsync's --delay-updates and --partial-dir, with final names in them
  '*.{ffs_tmp,aria2,lftp-pget-status,aspera-ckpt,_COPYING_,gstmp}', // FreeFileSync, aria2, lftp, Aspera, Hadoop, gsutil
  '*.\\!{sync,qB,ut}', // Resilio, qBittorrent, µTorrent
  '.{goutputstream-,azDownload-,tmp.drive}*', // GNOME, AzCopy, Google Drive
  '~$*', // Microsoft Office
  '.~lock.*#', // LibreOffice
  '.*.??????', // rsync
  '.*.*.*', // rsync and others: a dot, the final name, a random suffix
  '.*.sw[a-p]', // Vim
  '.{nfs,fuse_hidden,pureftpd-upload.,in.,smbdelete,__smb,__afs}*',
];

/** What programs keep for themselves in a folder that they show, share or sync. It never becomes a dropped file. */
export const housekeepingNames = [
  // macOS and its file servers
  '.{DS_Store,localized,apdisk,AppleDouble,AppleDB,VolumeIcon.icns}',
  '.{Spotlight-V100,fseventsd,Trashes,TemporaryItems,DocumentRevisions-V100}',
  '{._*,.com.apple.timemachine.*,Icon\r}',
  // Windows
  '{Thumbs.db,ehthumbs.db,ehthumbs_vista.db,desktop.ini,[$]RECYCLE.BIN,System Volume Information,DfsrPrivate}',
  // Linux, and FTP servers
  '{lost[+]found,.directory,.Trash,.Trash-[0-9]*,.ftpquota}',
  // Syncthing, Resilio, Dropbox, Nextcloud and FreeFileSync
  '.{stfolder,stignore,stversions,sync,dropbox,dropbox.attr,dropbox.cache}',
  '{.sync_*.db*,.nextcloudsync.log,.owncloudsync.log,sync.ffs_db,.sync.ffs_db,sync.ffs_lock}',
  // Synology, QNAP, NetApp, ZFS and Samba
  '{@eaDir,#recycle,#snapshot,@Recycle,@Recently-Snapshot,.@__thumb,.snapshot,~snapshot,.zfs,.recycle}',
];

const appleDoubleMagic = 0x00051607;

/** rsync writes `_a.dat` as `._a.dat.Xy12Zq`. Only the first bytes tell that from what macOS keeps under `._` names. */
export function isRsyncDraft(path: string): boolean {
  if (!/^\._.*\.[a-z\d]{6}$/is.test(basename(path))) return false;
  const start = Buffer.alloc(4);
  let file: number | undefined;
  try {
    file = openSync(path, constants.O_NONBLOCK | constants.O_NOFOLLOW);
    readSync(file, start);
  } catch {
    // What cannot be read is not known to be housekeeping.
  } finally {
    if (file !== undefined) closeSync(file);
  }
  return start.readUInt32BE() !== appleDoubleMagic;
}

/**
 * A pattern with a slash is matched against the path below the drop folder, any other against a single name. One that
 * starts with a slash starts at the drop folder, or spells out one of its `paths`.
 */
export function ignoreMatcher(patterns: string[], paths: string[]): (filename: string, name: string) => boolean {
  const roots = ['/', ...paths.map((path) => `${resolve(path).replaceAll(sep, '/')}/`)];
  const belowRoot = (pattern: string): string[] => [
    pattern,
    ...roots.filter((root) => pattern.startsWith(root)).map((root) => pattern.slice(root.length)),
  ];
  const matcher = (some: string[]): ((text: string) => boolean) => {
    const rules = some.map((pattern) =>
      picomatch.makeRe(pattern.normalize(), { dot: true, flags: 'is', windows: false }),
    );
    return (text) => rules.some((rule) => rule.test(text.normalize()));
  };
  const trimmed = patterns.map((pattern) => pattern.replace(/\/+/g, '/').replace(/\/$/, '')).filter(Boolean);
  const byPath = matcher(trimmed.filter((pattern) => pattern.includes('/')).flatMap(belowRoot));
  const byName = matcher(trimmed.filter((pattern) => !pattern.includes('/')));
  return (filename, name) => byName(name) || byPath(filename);
}
