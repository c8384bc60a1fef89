/**
 * Runs a command as `nobody` in a user namespace. Whoever starts it, root too, it is bound by file modes and sees no
 * handle of ours, yet can read the checkout.
 */
export const unprivileged = ['unshare', '--user'];

/** Private user and mount namespaces, prepared by `script` with the folder as $0. Returns the wrapper to enter them. */
export async function namespace(site, script) {
  const holder = site.start('unshare', '-Urm', 'sh', '-ec', `${script}; echo ready; exec sleep 600`, site.folder);
  await holder.says(/ready/);
  site.view = `/proc/${holder.child.pid}/root${site.folder}`;
  return ['nsenter', `--target=${holder.child.pid}`, '--user', '--mount', '--preserve-credentials'];
}
