import type { Status } from '../api.ts';

export function hasFinding({ findings = [] }: Status, kind: string, subject: string): boolean {
  return findings.some((finding) => finding.kind === kind && finding.subject === subject);
}
