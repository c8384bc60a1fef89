/**
 * A browser drops the focus when its element goes, and the next Tab then starts at the top of the page. This gives it
 * to the nearest part around that element which is still there.
 */
export function keepFocus(root: HTMLElement): void {
  let around: Element[] = [];
  root.addEventListener('focusin', (event) => {
    around = event.composedPath().filter((target) => target instanceof Element);
  });
  new MutationObserver(() => {
    if (around[0]?.isConnected !== false || document.activeElement !== document.body) return;
    const part = around.find((element) => element.isConnected && element.matches('[tabindex]'));
    (part as HTMLElement | undefined)?.focus({ preventScroll: true });
  }).observe(root, { childList: true, subtree: true });
}
