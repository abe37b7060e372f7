export function inFamilies(sessions, activeAt) {
    const branches = new Map();
    const roots = [];
    for (const session of sessions) {
        const parent = branches.get(session.parentKey ?? "");
        const branch = { session, children: [], family: parent?.family ?? { active: 0 } };
        branch.family.active = Math.max(branch.family.active, activeAt(session));
        (parent?.children ?? roots).push(branch);
        branches.set(session.key, branch);
    }
    const members = ({ session, children }, depth) => [
        { session, depth },
        ...children.flatMap((child) => members(child, depth + 1)),
    ];
    return roots
        .reverse()
        .sort((a, b) => b.family.active - a.family.active)
        .flatMap((root) => members(root, 0));
}
