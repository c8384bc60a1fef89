export type DocumentKind = 'pdf' | 'office';

const officeNames = /\.((do[ct]|xl[st]|pp[st]|pot)[xm]|o[dt][tspg])$/i;

export function kindByName(filename: string): DocumentKind | undefined {
  return /\.pdf$/i.test(filename) ? 'pdf' : officeNames.test(filename) ? 'office' : undefined;
}

/** Undefined for plain text, whatever its name, and for what no reader here knows. */
export function kindOf(filename: string, start: Buffer): DocumentKind | undefined {
  const [named, at] = [kindByName(filename), start.subarray(0, 1024).indexOf('%PDF-')];
  if (at === 0 || (at > 0 && named === 'pdf')) return 'pdf';
  return start.includes(0) ? named : undefined;
}
