import type { Session } from "./types.js";

export interface Member {
  session: Session;
  /** How many of its ancestors are above it in the list. */
  depth: number;
}

/**
 * Puts each session's descendants under it, oldest first, and the family that was last active on top.
 * It takes the sessions oldest first, so a key that comes later than a child is a new session's, and no parent.
 */
export function inFamilies(sessions: Session[], activeAt: (session: Session) => number): Member[] {
  interface Branch {
    session: Session;
    children: Branch[];
    family: { active: number };
  }
  const branches = new Map<string, Branch>();
  const roots: Branch[] = [];
  for (const session of sessions) {
    const parent = branches.get(session.parentKey ?? "");
    const branch: Branch = { session, children: [], family: parent?.family ?? { active: 0 } };
    branch.family.active = Math.max(branch.family.active, activeAt(session));
    (parent?.children ?? roots).push(branch);
    branches.set(session.key, branch);
  }
  const members = ({ session, children }: Branch, depth: number): Member[] => [
    { session, depth },
    ...children.flatMap((child) => members(child, depth + 1)),
  ];
  return roots
    .reverse()
    .sort((a, b) => b.family.active - a.family.active)
    .flatMap((root) => members(root, 0));
}
