import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Right } from '../shared/protocol/service.ts';
import type { Session, Status } from './api.ts';

export interface Viewer {
  session: Session;
  /** Absent until it has come, and for a key that cannot read. */
  status: Status | undefined;
  /** The node has stopped answering, so `status` is old. */
  stale: boolean;
}

export const ViewerContext = createContext({} as Viewer);

export function useViewer(): Viewer {
  return useContext(ViewerContext);
}

export function can(session: Session, ...rights: Right[]): boolean {
  return rights.every((right) => session.can.includes(right));
}

export function canDelete(session: Session): boolean {
  return session.deletes && can(session, 'delete');
}

/** Whether the key is limited to some files. */
export function isScoped({ producers, prefix }: Session): boolean {
  return producers !== null || prefix !== null;
}
